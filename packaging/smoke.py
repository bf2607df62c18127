#!/usr/bin/env python3
"""Installs the packages as a user would, in a scratch home, offline and with no Rust, and runs both commands."""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

VECTORS = Path(__file__).resolve().parents[1] / "fixtures/vectors"
IS_WINDOWS = os.name == "nt"


class Packages(NamedTuple):
    archive: Path
    npm: Path
    wheel: Path


def checked(folder: Path) -> Packages:
    """The packages that the folder's SHA256SUMS names, if they match it."""
    paths = []
    for line in (folder / "SHA256SUMS").read_text().splitlines():
        digest, name = line.split("  ")
        paths.append(folder.resolve() / name)
        if hashlib.sha256(paths[-1].read_bytes()).hexdigest() != digest:
            raise RuntimeError(f"{name} does not match its checksum")
    [archive], [npm], [wheel] = (
        [path for path in paths if path.suffix in suffixes] for suffixes in [[".gz", ".zip"], [".tgz"], [".whl"]]
    )
    return Packages(archive, npm, wheel)


class User:
    """Someone with an empty home, whose PATH has neither cargo nor metamcp."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.path = [it for it in os.get_exec_path() if not any(shutil.which(n, path=it) for n in ["cargo", "metamcp"])]
        self.runner: list[str | Path] = []
        self.env = {
            **{name: os.environ[name] for name in ["SYSTEMROOT", "COMSPEC", "PATHEXT"] if name in os.environ},
            **dict.fromkeys(["HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP"], str(home)),
            "npm_config_offline": "true",
            "npm_config_update_notifier": "false",
            "PIP_NO_INDEX": "1",
            "UV_OFFLINE": "1",
            "UV_PYTHON": sys.executable,
        }

    def run(self, program: str | Path, *args: str | Path, stdin: str = "") -> str:
        """Runs a program in the home, requires it to succeed, and gives its output."""
        path = os.pathsep.join(self.path)
        found = shutil.which(program, path=path)
        if found is None:
            raise RuntimeError(f"cannot find {program}, with PATH={path}")
        ran = subprocess.run(
            [found, *args],
            cwd=self.home,
            env=self.env | {"PATH": path},
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=300,
            check=False,
        )
        if ran.returncode != 0:
            raise RuntimeError(f"{ran.args} exited with {ran.returncode}:\n{ran.stdout}{ran.stderr}")
        return ran.stdout

    def command(self, *words: str | Path) -> str:
        """Runs one of the package's commands, through the package runner if there is one."""
        return self.run(*self.runner, *words)

    def add_to_path(self, folder: Path) -> None:
        self.path.insert(0, str(folder))


def archive(user: User, packages: Packages) -> None:
    shutil.unpack_archive(packages.archive, user.home / "opt")
    [folder] = (user.home / "opt").iterdir()
    user.add_to_path(folder)


def npm(user: User, packages: Packages) -> None:
    prefix = user.home / "npm-global"
    user.run("npm", "install", "--global", "--prefix", prefix, packages.npm)
    user.add_to_path(prefix if IS_WINDOWS else prefix / "bin")


def npx(user: User, packages: Packages) -> None:
    user.runner = ["npx", "--yes", "--package", packages.npm]


def pip(user: User, packages: Packages) -> None:
    user.run(sys.executable, "-m", "venv", "venv")
    user.add_to_path(user.home / "venv" / ("Scripts" if IS_WINDOWS else "bin"))
    user.run("python", "-m", "pip", "install", packages.wheel)


def uv_tool(user: User, packages: Packages) -> None:
    user.run("uv", "tool", "install", packages.wheel)
    user.add_to_path(user.home / ".local/bin")


def uvx(user: User, packages: Packages) -> None:
    user.runner = ["uvx", "--from", packages.wheel]


WAYS: dict[str, Callable[[User, Packages], None]] = {
    way.__name__: way for way in [archive, npm, npx, pip, uv_tool, uvx]
}


def try_commands(user: User) -> None:
    user.command("metamcp", "demo")
    verdict = user.command("metamcp-verify", VECTORS / "bundle.json", "--key", VECTORS / "signer.pub.pem")
    if not verdict.startswith("VERIFIED"):
        raise RuntimeError(f"metamcp-verify said: {verdict}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what build.py wrote")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--ways", nargs="+", choices=WAYS, default=["archive", "npm", "npx", "pip"])
    how.add_argument("--installed", action="store_true", help="the folder holds the two commands, not packages")
    args = parser.parse_args()

    for way in ["installed"] if args.installed else args.ways:
        with tempfile.TemporaryDirectory() as home:
            user = User(Path(home).resolve())
            if args.installed:
                user.add_to_path(args.folder.resolve())
            else:
                WAYS[way](user, checked(args.folder))
            try_commands(user)
        print(f"{args.folder} ({way}): `metamcp demo` and `metamcp-verify` ran", flush=True)


if __name__ == "__main__":
    main()
