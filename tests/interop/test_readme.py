"""The README's first screen, against the real binary. The rule, the commands and their output are read from it."""

import struct
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import HERE, ROOT, Project
from picture import excerpt, held_call, set_up
from served import PATIENCE
from test_approvals import enrol


def require_in_order(shown: list[str], printed: str) -> None:
    lines = iter(printed.splitlines())
    for line in shown:
        assert line in lines, f"the README shows {line!r}, which is missing or out of order in:\n{printed}"


def deployments(project: Project) -> int:
    return (project.root / "ci.journal").read_text().count("tools/call")


@pytest.mark.parametrize("other_rules", ["", "permit (principal, action, resource);"])
def test_the_readmes_commands_print_the_lines_that_it_shows(project: Project, other_rules: str) -> None:
    project.write(".metamcp/policies/other.cedar", other_rules)
    enrol(project, "-t", "ed25519", "-N", "")
    set_up(project)
    project.shell("mkdir -p ~ && mv ana ana.pub ~ && metamcp keygen --out ~/signer.pem")
    (_, waiting), (approve, approved), *audit = excerpt()

    with held_call(project) as call:
        assert deployments(project) == 0
        require_in_order(approved, project.shell(approve))
        assert call.wait(PATIENCE) == 0
        require_in_order(waiting, call.log())
    assert deployments(project) == 1

    assert audit
    for command, shown in audit:
        require_in_order(shown, project.shell(command))


def test_the_readmes_picture_can_be_made_again_and_is_wide_and_small(tmp_path: Path) -> None:
    made = tmp_path / "console.png"
    subprocess.run([sys.executable, HERE / "picture.py", made], cwd=tmp_path, check=True)
    for picture in [made, ROOT / "docs" / "console.png"]:
        png = picture.read_bytes()
        assert png.startswith(b"\x89PNG") and len(png) < 100_000, picture
        width, height = struct.unpack(">II", png[16:24])
        assert width >= 2 * height > 0, picture
