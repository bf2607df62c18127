"""What the interop tests share. `run` puts Node and the installed servers on PATH."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

pytest_plugins = ["confined"]

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
BUILT = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug"
METAMCP = str(BUILT / "metamcp")
CHILD = str(BUILT / "examples" / "child")


def program(name):
    """The full path of an installed program. A missing one fails the test: nothing is skipped."""
    path = shutil.which(name)
    assert path, f"{name} is not installed: see tests/interop/install"
    return path


def typed(page):
    """The shell blocks of a page under docs/."""
    return re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


class Project:
    """A scratch folder in which the real binary runs."""

    def __init__(self, root):
        self.root = root
        self.env = {"PATH": f"{BUILT}{os.pathsep}{os.environ['PATH']}", "HOME": str(root / "home")}

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def servers(self, **entries):
        self.write(".mcp.json", {"mcpServers": entries})

    def run(self, *args, status=0, env=None):
        """Runs `metamcp`, and requires its exit status."""
        ran = subprocess.run(
            [METAMCP, *map(str, args)],
            cwd=self.root,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert ran.returncode == status, ran.stdout + ran.stderr
        return ran

    def shell(self, script, status=0):
        """Runs a script that stops at its first failure, requires its exit status, and gives its output."""
        command = ["sh", "-euc", script]
        ran = subprocess.run(command, cwd=self.root, env=self.env, capture_output=True, text=True, check=False)
        assert ran.returncode == status, ran.stdout + ran.stderr
        return ran.stdout + ran.stderr

    def ledger(self, name=".metamcp/ledger.jsonl"):
        return [json.loads(line) for line in (self.root / name).read_text().splitlines()]

    def verified(self, *flags):
        """Exports the ledger, requires the bundle to verify, and gives the verdict."""
        self.run("export-evidence", *flags)
        return json.loads(self.run("export-evidence", "--verify", "--json", *flags).stdout)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path.resolve())
