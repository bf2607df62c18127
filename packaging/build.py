#!/usr/bin/env python3
"""Builds this platform's release archive, npm package and Python wheel, and their SHA256SUMS. It publishes nothing."""

import argparse
import base64
import functools
import hashlib
import json
import re
import subprocess
import tomllib
from pathlib import Path

from archives import File, Files, under, write_tar, write_zip
from notices import notices
from platforms import PLATFORMS, Platform, platform_of, wheel_tag

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
CRATE = tomllib.loads((ROOT / "Cargo.toml").read_text("utf-8"))["package"]
VERSION: str = CRATE["version"]
COMMANDS = ["metamcp", "metamcp-verify"]
README = File((HERE / "README.md").read_bytes())


def output(*command: str | Path) -> str:
    try:
        return subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    except (OSError, subprocess.CalledProcessError) as cause:
        raise SystemExit(f"error: cannot run {command[0]}: {cause}") from None


@functools.cache
def licenses() -> Files:
    flags = ["--locked", "--format-version", "1", "--filter-platform", "host-tuple"]
    metadata = json.loads(output("cargo", "metadata", *flags, "--manifest-path", ROOT / "Cargo.toml"))
    return {"LICENSE": File((ROOT / "LICENSE").read_bytes()), "THIRD-PARTY-LICENSES": File(notices(metadata))}


def papers() -> Files:
    return licenses() | {"README.md": README}


def compile_binaries() -> Path:
    """Gives the folder in which cargo says that it has put them."""
    flags = ["--locked", "--profile", "dist", "--bins", "--message-format", "json-render-diagnostics"]
    lines = output("cargo", "build", *flags, "--manifest-path", ROOT / "Cargo.toml").splitlines()
    messages = [json.loads(line) for line in lines if line.startswith("{")]
    return next(Path(message["executable"]).parent for message in messages if message.get("executable"))


def read_binaries(folder: Path) -> Files:
    binaries = {}
    for command in COMMANDS:
        path = folder / f"{command}.exe" if (folder / f"{command}.exe").exists() else folder / command
        reported = output(path.absolute(), "--version").strip()
        if reported != f"{command} {VERSION}":
            raise SystemExit(f"error: {path} says that it is `{reported}`, but Cargo.toml has version {VERSION}")
        binaries[path.name] = File(path.read_bytes(), 0o755)
    return binaries


def archive(out: Path, platform: Platform, binaries: Files) -> Path:
    name = f"metamcp-{VERSION}-{platform}"
    files = under(name, papers() | binaries)
    return write_zip(out / f"{name}.zip", files) if platform.os == "win32" else write_tar(out / f"{name}.tar.gz", files)


def npm_tarball(path: Path, name: str, programs: Files, **fields: object) -> Path:
    about = {key: CRATE[key] for key in ["description", "license", "keywords"]}
    manifest = json.dumps({"name": name, "version": VERSION} | about | fields, indent=2)
    files = {"package.json": File(f"{manifest}\n".encode())} | papers() | under("bin", programs)
    return write_tar(path, under("package", files))


def npm_commands(programs: Files) -> dict[str, str]:
    return {Path(name).stem: f"bin/{name}" for name in programs}


def npm_needs(platform: Platform) -> dict[str, list[str]]:
    return {"os": [platform.os], "cpu": [platform.cpu]} | ({"libc": ["glibc"]} if platform.os == "linux" else {})


def npm(out: Path, platform: Platform, binaries: Files) -> Path:
    """Its commands are the binaries themselves. It has no script and no dependency."""
    path = out / f"metamcp-{VERSION}-npm-{platform}.tgz"
    return npm_tarball(path, f"metamcp-{platform}", binaries, bin=npm_commands(binaries), **npm_needs(platform))


def npm_registry(out: Path, platform: Platform, binaries: Files) -> list[Path]:
    """A front package that has only a launcher, and the one of its optional dependencies that fits this platform.

    The dependency declares no commands: npm would delete the front's links of the same names when it drops the others.
    """
    out.mkdir(exist_ok=True)
    launchers = {f"{command}.js": File((HERE / "launcher.js").read_bytes(), 0o755) for command in COMMANDS}
    front = {"bin": npm_commands(launchers), "optionalDependencies": {f"metamcp-bin-{it}": VERSION for it in PLATFORMS}}
    name = f"metamcp-bin-{platform}"
    return [
        npm_tarball(out / f"metamcp-{VERSION}.tgz", "metamcp", launchers, **front),
        npm_tarball(out / f"{name}-{VERSION}.tgz", name, binaries, **npm_needs(platform)),
    ]


def wheel(out: Path, platform: Platform, binaries: Files) -> Path:
    """An installer puts the binaries themselves on PATH. It has no Python code."""
    name = f"metamcp-{VERSION}"
    tag = f"py3-none-{wheel_tag(platform, [file.content for file in binaries.values()])}"
    metadata = (
        f"Metadata-Version: 2.4\nName: metamcp\nVersion: {VERSION}\nSummary: {CRATE['description']}\n"
        f"License-Expression: {CRATE['license']}\nLicense-File: LICENSE\nLicense-File: THIRD-PARTY-LICENSES\n"
        "Description-Content-Type: text/markdown\n\n"
    )
    info = under("licenses", licenses()) | {
        "METADATA": File(metadata.encode() + README.content),
        "WHEEL": File(f"Wheel-Version: 1.0\nGenerator: metamcp\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()),
    }
    files = under(f"{name}.data/scripts", binaries) | under(f"{name}.dist-info", info)
    record = f"{name}.dist-info/RECORD"
    rows = "".join(record_row(path, file.content) for path, file in files.items())
    return write_zip(out / f"{name}-{tag}.whl", files | {record: File(f"{rows}{record},,\n".encode())})


def record_row(path: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f"{path},sha256={digest},{len(content)}\n"


def write_checksums(packages: list[Path]) -> None:
    sums = "".join(f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in sorted(packages))
    packages[0].with_name("SHA256SUMS").write_bytes(sums.encode())
    print(*packages, packages[0].with_name("SHA256SUMS"), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "target/packages", metavar="DIR", help="[target/packages]")
    parser.add_argument("--binaries", type=Path, metavar="DIR", help="pack the binaries in DIR, and build nothing")
    parser.add_argument("--npm-registry", action="store_true", help="also write npm-registry/, for a publisher")
    args = parser.parse_args()
    if not re.fullmatch(r"\d+\.\d+\.\d+", VERSION):
        raise SystemExit(f"error: npm and Python do not spell {VERSION} alike: use a version of three numbers")

    binaries = read_binaries(args.binaries or compile_binaries())
    platform = platform_of([file.content for file in binaries.values()])
    args.out.mkdir(parents=True, exist_ok=True)
    write_checksums([pack(args.out, platform, binaries) for pack in [wheel, npm, archive]])
    if args.npm_registry:
        write_checksums(npm_registry(args.out / "npm-registry", platform, binaries))


if __name__ == "__main__":
    main()
