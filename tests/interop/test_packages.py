"""The archive, the npm package and the wheel, as `packaging/build.py` makes them from the debug binaries."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path

import pytest
from confined import web
from conftest import BUILT, ROOT, program

sys.path.append(str(ROOT / "packaging"))
import smoke

VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
COMMANDS = ["metamcp", "metamcp-verify"]
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "tests", "version": "1"}}


def build(*flags, **options):
    command = [sys.executable, ROOT / "packaging/build.py", *flags]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def built(out, *flags, **options):
    ran = build("--out", out, *flags, **options)
    assert ran.returncode == 0, ran.stderr
    return out


def stand_ins(folder, version=VERSION):
    """Two small programs that only give their version."""
    folder.mkdir()
    for name in COMMANDS:
        source = f'#include <stdio.h>\nint main(void) {{ puts("{name} {version}"); }}'
        subprocess.run([program("cc"), "-xc", "-", "-o", folder / name], input=source, text=True, check=True)
    return folder


def manifest(tarball):
    with tarfile.open(tarball) as archive:
        return json.load(archive.extractfile(next(it for it in archive if it.name == "package/package.json")))


def greeted(user, *command):
    """The name with which the gateway that `command` starts answers a client."""
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO})
    return json.loads(user.run(*command, stdin=f"{request}\n"))["result"]["serverInfo"]["name"]


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    for name in COMMANDS:
        subprocess.run([program("strip"), BUILT / name, "-o", folder / name], check=True)
    yield smoke.checked(built(folder / "out", "--binaries", folder, "--npm-registry"))
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def for_a_registry(packages):
    """The front package, and its dependency for this platform."""
    front, dependency = sorted(packages.npm.parent.glob("npm-registry/*.tgz"))
    return front, dependency


@pytest.fixture
def user(tmp_path):
    home = tmp_path.resolve() / "home"
    home.mkdir()
    yield smoke.User(home)
    shutil.rmtree(home)


@pytest.mark.parametrize("way", smoke.WAYS)
def test_a_package_runs_and_what_init_writes_outlasts_the_caches(packages, user, way):
    smoke.WAYS[way](user, packages)
    assert not shutil.which("cargo", path=":".join(user.path))
    smoke.try_commands(user)

    user.command("metamcp", "init", "--yes", "--client", "cursor")
    entry = json.loads((user.home / ".cursor/mcp.json").read_text())["mcpServers"]["metamcp"]
    for cache in [".npm", ".cache"]:
        shutil.rmtree(user.home / cache, ignore_errors=True)
    assert greeted(user, entry["command"], *entry["args"]) == "metamcp"
    kept = user.home / ".local/share/metamcp/bin/metamcp"
    assert Path(entry["command"]) == (kept if user.runner else Path(user.path[0], "metamcp"))


def test_sha256sum_accepts_the_checksums(packages):
    checked = subprocess.check_output(["sha256sum", "--check", "--strict", "SHA256SUMS"], cwd=packages.npm.parent)
    assert checked.decode().splitlines() == sorted(f"{path.name}: OK" for path in packages)


def test_the_npm_package_runs_and_fetches_nothing_when_it_is_installed(packages):
    fields = {"name", "version", "description", "license", "keywords", "bin", "os", "cpu", "libc"}
    assert set(manifest(packages.npm)) == fields


def test_the_wheel_promises_no_older_a_system_than_its_binaries_need(packages, tmp_path):
    with zipfile.ZipFile(packages.wheel) as wheel:
        binaries = [wheel.extract(f"metamcp-{VERSION}.data/scripts/{name}", tmp_path) for name in COMMANDS]
    headers = subprocess.check_output([program("objdump"), "-p", *binaries], text=True)
    shutil.rmtree(Path(binaries[0]).parent)
    promised = int(re.search(r"manylinux_2_(\d+)_", packages.wheel.name)[1])
    assert promised >= max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers)))
    for library in re.findall(r"NEEDED +(\S+)", headers):
        assert re.match(r"(lib(c|m|dl|rt|pthread|gcc_s)|ld-linux-.*)\.so", library)


def test_the_licences_are_those_of_the_crates_in_the_binaries(packages):
    with tarfile.open(packages.npm) as archive:
        text = archive.extractfile("package/THIRD-PARTY-LICENSES").read().decode()
    assert re.search(r"^cedar-policy \S+: Apache-2.0$", text, re.MULTILINE)
    assert "Copyright (c) Tokio Contributors" in text
    assert "ct-merkle" not in text, "only the tests use it"


def test_the_same_binaries_give_the_same_bytes(tmp_path):
    first = smoke.checked(built(tmp_path / "first", "--binaries", stand_ins(tmp_path / "a")))
    options = {"env": os.environ | {"TZ": "UTC-9"}, "umask": 0o077}
    second = smoke.checked(built(tmp_path / "second", "--binaries", stand_ins(tmp_path / "b"), **options))
    assert [path.read_bytes() for path in first] == [path.read_bytes() for path in second]
    # Two builds within a second would agree on the clock's time too.
    assert first.archive.read_bytes()[4:8] == bytes(4)
    with tarfile.open(first.archive) as archive, zipfile.ZipFile(first.wheel) as wheel:
        assert [Path(it.name).name for it in archive] == ["LICENSE", "THIRD-PARTY-LICENSES", "README.md", *COMMANDS]
        assert {(it.mtime, it.uid, it.uname) for it in archive} == {(946684800, 0, "")}
        assert {it.date_time for it in wheel.infolist()} == {(2000, 1, 1, 0, 0, 0)}


def test_binaries_of_another_version_are_refused(tmp_path):
    ran = build("--out", tmp_path / "out", "--binaries", stand_ins(tmp_path / "old", "0.9.0"))
    assert ran.returncode == 1
    assert f"`metamcp 0.9.0`, but Cargo.toml has version {VERSION}" in ran.stderr
    assert not list(tmp_path.glob("out/*"))


def test_npx_takes_only_this_platforms_binaries_from_a_registry(for_a_registry, user):
    front, dependency = for_a_registry
    own, thin = manifest(dependency), manifest(front)
    listed = {"metamcp": thin}
    for name in thin["optionalDependencies"]:
        *_, system, cpu = name.split("-")
        listed[name] = own | {"name": name, "os": [system], "cpu": [cpu]}
    tarballs = {"/metamcp.tgz": front, f"/{own['name']}.tgz": dependency}

    def answer(path):
        if path in tarballs:
            return tarballs[path].read_bytes()
        if path[1:] not in listed:
            return None
        version = listed[path[1:]] | {"dist": {"tarball": f"http://{registry.address}{path}.tgz"}}
        return json.dumps({"name": path[1:], "versions": {VERSION: version}}).encode()

    with web(answer) as registry:
        user.env |= {"npm_config_registry": f"http://{registry.address}", "npm_config_offline": "false"}
        user.env["npm_config_audit"] = "false"
        user.runner = ["npx", "--yes", "--package", "metamcp"]
        smoke.try_commands(user)
        (user.home / ".mcp.json").write_text('{"mcpServers": {}}')
        assert greeted(user, "npx", "--yes", "metamcp") == "metamcp"
    assert {path for path, _ in registry.seen if path.endswith(".tgz")} == set(tarballs)


@pytest.fixture
def launcher(for_a_registry, tmp_path):
    subprocess.run(["tar", "-xf", for_a_registry[0], "-C", tmp_path], check=True)
    return tmp_path / "package/bin/metamcp.js"


def test_the_launcher_passes_on_stdio_signals_and_the_exit_status(for_a_registry, launcher, tmp_path):
    binary = tmp_path / "node_modules" / manifest(for_a_registry[1])["name"] / "bin/metamcp"
    binary.parent.mkdir(parents=True)
    binary.symlink_to(program("sh"))
    ran = subprocess.run([launcher, "-c", "cat; echo err >&2; exit 7"], input=b"in", capture_output=True, check=False)
    assert (ran.stdout, ran.stderr, ran.returncode) == (b"in", b"err\n", 7)
    assert subprocess.run([launcher, "-c", "kill -KILL $$"], check=False).returncode == 128 + signal.SIGKILL

    script = "trap 'exit 5' TERM; echo ready; read line"
    with subprocess.Popen([launcher, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.terminate()
        assert process.wait(30) == 5


@pytest.mark.parametrize(("cpu", "reason"), [("x64", "linux-x64 is not installed"), ("mips", "no package for")])
def test_the_launcher_says_why_it_has_no_binary(launcher, cpu, reason):
    script = f"Object.defineProperty(process, 'arch', {{ value: '{cpu}' }}); require({json.dumps(str(launcher))})"
    ran = subprocess.run([program("node"), "-e", script], capture_output=True, text=True, check=False)
    assert ran.returncode == 1
    assert reason in ran.stderr
