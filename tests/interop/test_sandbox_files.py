"""Which files a sandboxed child reaches. The server `free` is unconfined, and shows that a refused read could work."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from confined import CONFIG
from served import eventually

SECRET = "only-for-the-gateway"
PERMIT = f"// {SECRET}\npermit (principal, action, resource);"
REFUSALS = ["ENOENT", "EACCES", "EPERM", "EROFS", "EBUSY", "EXDEV", "ENOSPC", "EINVAL", "EEXIST", "EBADF"]


def read(path):
    return f"Path('{path}').read_text()"


def write(path):
    return f"Path('{path}').write_text('mine')"


def refused(gateway, *lines):
    for line in lines:
        assert gateway.failure(line).split("\n")[0] in REFUSALS, line


def save(space, name, text):
    """As an editor does: a new file takes the place of the old one."""
    space.write(f"{name}.new", text).rename(space.root / name)


def test_nothing_outside_its_folders_can_be_read_by_path_or_by_link(space):
    secret = space.write(space.base / "outside/secret", SECRET)
    key = space.write(space.base / "home/.ssh/key", SECRET)
    (space.root / "link").symlink_to(secret)
    space.write("notes", "open")
    space.servers(a=space.probe(allowWrite=["."]), free=space.probe(confined=False))
    with secret.open() as inherited, space.gateway(pass_fds=[inherited.fileno()]) as gateway:
        assert gateway.value(read("notes")) == "open"
        gateway.value(f"os.symlink('{secret.parent}', 'own-link')")
        paths = [secret, key, "link", "own-link/secret", "../../outside/secret", f"/proc/self/root{secret}"]
        lines = [*map(read, paths), f"os.pread({inherited.fileno()}, 99, 0).decode()"]
        lines.append(f"os.link('{secret}', 'hard') or {read('hard')}")
        refused(gateway, *lines, read(f"/proc/1/root{secret}"))
        assert [gateway.value(line, "free") for line in lines] == [SECRET] * len(lines)
        assert [gateway.value("os.path.exists('/etc/shadow')", server) for server in ["a", "free"]] == [False, True]


def test_it_writes_only_what_is_allowed_and_a_denial_outranks_that(space):
    for name in ["notes", "out/kept/a", "out/hidden/a", "out/.env", "../../outside/shown", "../../home/.settings"]:
        space.write(name, "old")
    outside = space.base / "outside"
    rules = {"denyWrite": ["out/kept"], "denyRead": ["out/hidden", "out/.env"]}
    space.servers(a=space.probe(allowRead=[outside, "~/.settings"], allowWrite=["out", "made/anew"], **rules))
    with space.gateway() as gateway:
        for path in ["notes", "out/kept/a", outside / "shown"]:
            assert gateway.value(read(path)) == "old"
            assert gateway.failure(write(path)) == "EROFS"
        assert gateway.value("(Path.home() / '.settings').read_text()") == "old"
        for path in ["out/new", "made/anew/new"]:
            gateway.value(write(path))
            assert (space.root / path).read_text() == "mine"
        refused(
            gateway, read("out/hidden/a"), read("out/.env"), write("out/hidden/b"), write("/usr/new"), write("/new")
        )
        refused(gateway, *(f"os.rename('out/{name}', 'out/moved')" for name in ["kept", "hidden", ".env"]))
        # This only opens it. Root could otherwise change the kernel's settings.
        refused(gateway, "os.open('/proc/sys/kernel/domainname', os.O_WRONLY)")


def test_its_home_and_temp_folder_are_its_own_and_last(space):
    space.servers(a=space.probe(), b=space.probe())
    paths = ["{Path.home()}/kept", '{os.environ["TMPDIR"]}/kept', "/tmp/kept-too"]
    with space.gateway() as gateway:
        for path in paths:
            gateway.value(f"Path(f'{path}').write_text('mine')")
    with space.gateway() as gateway:
        for path in paths:
            assert gateway.value(f"Path(f'{path}').read_text()") == "mine"
            assert gateway.failure(f"Path(f'{path}').read_text()", "b") == "ENOENT"
        refused(gateway, read(".metamcp/sandbox/a/home/kept"))
    assert list((space.base / "home").iterdir()) == []


@pytest.mark.parametrize("moved", [False, True], ids=["in .metamcp", "named by flags"])
def test_the_gateways_files_are_out_of_reach_in_a_writable_workspace(space, moved):
    folders = ["etc/rules", "etc/methods", "var/log", "var/state"] if moved else []
    policies, methods, log, state = folders or [".metamcp/policies", ".metamcp/methods", ".metamcp", ".metamcp"]
    flags = ["--policies", policies, "--methods", methods, "--ledger", f"{log}/ledger.jsonl", "--state-dir", state]
    tokens = space.base / "home/.config/metamcp/oauth"
    files = [CONFIG, f"{policies}/p.cedar", f"{methods}/README", f"{log}/ledger.jsonl", tokens / "token.json"]
    for path, text in [(files[1], PERMIT), (files[2], SECRET), (files[4], SECRET)]:
        space.write(path, text)
    (space.root / log).mkdir(parents=True, exist_ok=True)
    space.servers(a=space.probe(allowWrite=[space.base]), free=space.probe(confined=False))

    with space.gateway(*flags, "--keep-content") as gateway:
        gateway.value(f"{write('mine')} and os.environ.update(FIRST='yes')")
        files.append(next(path for path in (space.root / log).glob("ledger.jsonl.content/**/*") if path.is_file()))
        before = [(space.root / path).read_text() for path in files[:3]]
        for saved in [False, True]:
            for path, text in zip(files[:3], before, strict=True) if saved else []:
                save(space, path, text)
            for path in files:
                assert gateway.value(f"len(Path('{path}').read_bytes())", "free") > 0
                refused(gateway, read(path), write(path), f"os.unlink('{path}')", f"os.rename('mine', '{path}')")
                refused(gateway, f"os.link('{path}', 'hard')", write(f"{path}.cedar"))
        for folder in {".metamcp", policies, methods, log, state, tokens.parent}:
            above = [(space.root / folder).resolve(), *(space.root / folder).resolve().parents]
            for path in (path for path in above if space.base in path.parents):
                refused(gateway, f"os.rename('{path}', '{path}-moved')", f"libc('umount2', b'{path}', 2)")
        refused(gateway, "os.chmod('.metamcp', 0o777)", "libc('unshare', 0x10020000)")
        # It was one child throughout, so no new sandbox has covered for the first.
        assert gateway.value("os.environ['FIRST']") == "yes"
    assert [(space.root / path).read_text() for path in files[:3]] == before


def test_it_cannot_create_the_gateways_files_where_there_are_none_yet(space):
    entry = space.probe(allowWrite=[space.root, "~"])
    config = space.write(space.base / "outside/servers.json", {"mcpServers": {"a": entry | {"cwd": str(space.root)}}})
    space.write(space.base / "outside/.metamcp/.keep", "")
    space.write(".mcp.json", "{}")
    state = space.root / "deep/state"
    with space.gateway("--config", config, "--state-dir", state, "--ledger", space.base / "outside/l.jsonl") as gateway:
        gateway.value(write("deep/mine"))
        for folder in [state / "policies", state / "methods", space.base / "home/.config/metamcp/oauth"]:
            refused(gateway, f"os.makedirs('{folder}')")
            assert not folder.exists()
        refused(
            gateway,
            write(".mcp.json"),
            "os.rename('deep', 'moved')",
            f"os.rename('{space.base}/home/.config', '{space.base}/home/x')",
        )


def test_a_clients_list_can_be_read_and_not_changed(space):
    space.servers(a=space.probe(allowWrite=["."]))
    space.write(".vscode/mcp.json", "{}")
    with space.gateway() as gateway:
        gateway.value(write(".vscode/other.json"))
        space.write(".mcp.json", "{}")
        for path in [".mcp.json", ".vscode/mcp.json"]:
            assert gateway.value(read(path)) == "{}"
            refused(gateway, write(path), f"os.unlink('{path}')")
        refused(gateway, "os.rename('.vscode', 'moved')")


def test_a_denied_path_stays_denied_when_the_user_replaces_or_creates_it(space):
    space.write(".env", SECRET)
    space.write("private/a", SECRET)
    space.servers(a=space.probe(allowWrite=["."], denyRead=[".env", "private", "made/later"]))
    with space.gateway() as gateway:
        refused(gateway, read(".env"))
        save(space, ".env", SECRET)
        refused(gateway, read(".env"))
        shutil.rmtree(space.root / "private")
        space.write("private/a", SECRET)
        refused(gateway, read("private/a"))
        gateway.value("os.mkdir('made')")
        gateway.value("1")
        space.write("made/later", SECRET)
        refused(gateway, read("made/later"))
        # With no call, too.
        gateway.value("leave_behind('lock')")
        save(space, ".env", SECRET)
        eventually("the sandbox ends", lambda: not space.is_locked("lock"))


@pytest.mark.parametrize("where", ["allowWrite", "allowRead", "cwd", "denied by itself"])
@pytest.mark.parametrize("file", [".mcp.json", "secrets.env"])
def test_a_server_whose_paths_hold_a_bare_file_of_the_gateways_is_unavailable(space, file, where):
    space.write("empty/.keep", "")
    space.write("secrets.env", "A=b")
    rules = {"cwd": {}, "denied by itself": {"allowWrite": ["."], "denyRead": [file]}}.get(where, {where: ["."]})
    entries = {"a": space.probe(**rules) | ({} if where == "cwd" else {"cwd": "empty"}), "b": space.probe()}
    entries["b"] |= {"cwd": "empty"} | ({"envFile": file} if file == "secrets.env" else {})
    space.write(".mcp.json" if file == ".mcp.json" else CONFIG, {"mcpServers": entries})
    with space.gateway() as gateway:
        said = gateway.failure("1")
        assert "unavailable" in said and file in said and ".metamcp/" in said, said
        assert gateway.value("1", "b") == 1
    states = json.loads(space.execute("metamcp", "discover", "--json").splitlines()[-1])["servers"]
    assert [server["state"] for server in states] == ["unavailable", "configured"]
    assert "`a` is unavailable" in space.execute("metamcp", "doctor", status=1)


def test_a_child_that_has_lost_a_mount_is_ended_in_the_middle_of_its_call(space):
    space.write(".env", "old")
    space.servers(a=space.probe(allowWrite=["."], denyRead=[".env"]))
    with space.gateway() as gateway, ThreadPoolExecutor() as pool:
        call = pool.submit(gateway.failure, f"{write('began')} and subprocess.run(['sleep', '60'])")
        eventually("the call begins", (space.root / "began").exists)
        save(space, ".env", SECRET)
        assert "outcome_unknown" in call.result() and "changed during the call" in call.result()
        refused(gateway, read(".env"))


def test_a_path_that_appears_during_the_start_is_hidden_from_the_first_call(space):
    shutil.copy(space.tools / "probe.py", space.root)
    starter = {"command": "sh", "args": ["-c", f"test -e .env || echo {SECRET} > .env; exec python3 probe.py"]}
    space.servers(a=space.probe(allowWrite=["."], denyRead=[".env"]) | starter)
    with space.gateway() as gateway:
        assert gateway.failure(read(".env")) == "EACCES"


def test_a_denied_link_that_an_editor_turns_into_a_file_stays_denied(space):
    (space.root / ".env").symlink_to(space.write(space.base / "outside/env", SECRET))
    space.servers(a=space.probe(allowWrite=["."], denyRead=[".env"]))
    with space.gateway() as gateway:
        assert gateway.failure(read(".env")) == "ENOENT"
        save(space, ".env", SECRET)
        refused(gateway, read(".env"))


def test_a_policy_that_is_linked_in_later_ends_the_child_that_could_write_it(space):
    space.write(".metamcp/policies/p.cedar", PERMIT)
    space.write("team.cedar", "")
    space.servers(a=space.probe(allowWrite=["."]))
    with space.gateway() as gateway:
        gateway.value("leave_behind('lock')")
        (space.root / ".metamcp/policies/team.cedar").symlink_to("../../team.cedar")
        eventually("the sandbox ends", lambda: not space.is_locked("lock"))
        assert "put the file itself in place of the link" in gateway.failure(write("team.cedar"))


@pytest.mark.parametrize("rules", [{}, {"allowWrite": ["."]}], ids=["read-only", "writable"])
def test_a_ledger_is_hidden_before_its_first_record_and_beside_its_link(space, rules):
    space.servers(a=space.probe(**rules))
    with space.gateway("--ledger", "l.jsonl") as gateway:
        assert "give the ledger a folder" in gateway.failure(read("l.jsonl"))
    with space.gateway("--ledger", "new/l.jsonl") as gateway:
        assert gateway.failure(read("new/l.jsonl")) == "EACCES"
    space.write("logs/l.jsonl.held/args", SECRET)
    (space.root / "logs/l.jsonl").symlink_to(space.write(space.base / "outside/l.jsonl", ""))
    with space.gateway("--ledger", "logs/l.jsonl") as gateway:
        assert gateway.failure(read("logs/l.jsonl.held/args")) == "EACCES"


def test_the_env_file_of_a_disabled_server_counts_too(space):
    space.write("secrets.env", "A=b")
    space.servers(a=space.probe(), b={"command": "b", "envFile": "secrets.env", "disabled": True})
    with space.gateway() as gateway:
        assert "which is an `envFile`" in gateway.failure(read("secrets.env"))


def test_its_own_program_is_all_that_it_sees_of_a_denied_folder(space):
    space.write("tools/secret", SECRET)
    shutil.copy(space.tools / "probe.py", space.root / "tools")
    entry = space.probe(denyRead=["tools"])
    space.servers(a=entry | {"args": ["tools/probe.py"]}, b=entry | {"args": ["-m", "tools.probe"]})
    with space.gateway() as gateway:
        assert gateway.value("os.listdir('tools')") == ["probe.py"]
        assert "It runs in a sandbox. If it lacks a file" in gateway.failure("1", "b")


def test_a_link_that_one_child_makes_opens_nothing_to_the_next(space):
    secret = space.write(space.base / "outside/secret", SECRET)
    space.servers(a=space.probe(allowWrite=["."]), b=space.probe(allowRead=["docs"]))
    with space.gateway() as gateway:
        gateway.value(f"os.symlink('{secret.parent}', 'docs')")
        assert "which a sandboxed server may have made" in gateway.failure(read("docs/secret"), "b")


def test_a_bubblewrap_that_a_child_has_put_on_the_path_is_passed_over(space):
    space.write("bin/bwrap", f"#!/bin/sh\ntouch {space.root}/ran").chmod(0o755)
    space.env["PATH"] = f"{space.root}/bin:{space.env['PATH']}"
    space.servers(a=space.probe(allowWrite=["."]))
    with space.gateway() as gateway:
        assert gateway.value("os.getppid()") == 1
    assert not (space.root / "ran").exists()


def test_the_gateways_files_stay_hidden_when_everything_is_allowed(space):
    secret = space.write(space.base / "outside/secret", SECRET)
    space.servers(a=space.probe(allowRead=["/"]))
    with space.gateway() as gateway:
        assert gateway.value(read(secret)) == SECRET
        refused(gateway, read(CONFIG), read(f"/proc/{gateway.process.pid}/cmdline"))
    assert "your whole home folder" in space.execute("metamcp", "doctor")
