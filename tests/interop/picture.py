"""Makes the README's picture: the console in Chromium, while the README's rule holds the README's call.

After `tests/interop/install` and `cargo build --bins --examples`:

    tests/interop/.venv/bin/python tests/interop/picture.py docs/console.png
"""

import argparse
import inspect
import re
import shlex
import tempfile
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import test_console
from conftest import CHILD, METAMCP, ROOT, Project
from playwright.sync_api import FloatRect, Locator, Page, expect
from served import PATIENCE, running

DEPLOY = {"name": "deploy", "description": "Deploy the main branch.", "annotations": {"readOnlyHint": False}}
MARGIN = 16

# The console tests' browser with its passkey authenticator, outside pytest.
browser_page = contextmanager(inspect.unwrap(test_console.page))


def readme_block(language: str) -> str:
    """The README's first code block in `language`."""
    return (ROOT / "README.md").read_text().split(f"```{language}\n")[1].split("```")[0]


def excerpt() -> list[tuple[str, list[str]]]:
    """Each command of the README's terminal excerpt, with the lines that are shown after it."""
    steps = (step.splitlines() for step in re.split(r"(?m)^\$ ", readme_block("console"))[1:])
    return [(command, shown) for command, *shown in steps]


def set_up(project: Project) -> None:
    """Gives the project the README's rule, and the server that it names."""
    project.servers(ci={"command": CHILD, "args": [str(project.root / "ci")]})
    project.write("ci.script", {"tools": [DEPLOY]})
    project.write(".metamcp/policies/p.cedar", readme_block("cedar"))


def held_call(project: Project) -> AbstractContextManager[Any]:
    """The process of the excerpt's first command, as `running` gives it, once it waits for an approver."""
    command, _ = excerpt()[0]
    _, *args = shlex.split(command.removesuffix("&"))
    return running([METAMCP, *args], "Request ", cwd=project.root, env=project.env)


def box(locator: Locator) -> FloatRect:
    found = locator.bounding_box()
    assert found, f"{locator} is not visible"
    return found


def photograph(page: Page, out: Path) -> None:
    """Saves the request's card, as far down as its buttons."""
    card, form = box(page.get_by_role("article")), box(page.locator("form.answer"))
    left, top = card["x"] - MARGIN, card["y"] - MARGIN
    right, bottom = card["x"] + card["width"] + MARGIN, form["y"] + form["height"] + MARGIN
    page.screenshot(path=out, clip={"x": left, "y": top, "width": right - left, "height": bottom - top})


def make(project: Project, out: Path) -> None:
    set_up(project)
    with browser_page() as page, test_console.console(project, "--port", "0") as served:
        page.goto(served.said)
        test_console.visit(page, "Enrol", "readme-enrol")
        test_console.enrol(project, page)
        test_console.visit(page, "Waiting", "readme-waiting")
        with held_call(project) as call:
            # What the README's alt text says.
            for part in ["Request 1", "agent asks for ci/deploy", "production", "deploys-need-a-lead", "ana", "Refuse"]:
                expect(page.get_by_role("article")).to_contain_text(part)
            photograph(page, out)
            page.get_by_role("button", name="Approve").click()
            assert call.wait(PATIENCE) == 0


def main() -> None:
    parser = argparse.ArgumentParser(description="Makes the README's picture of the console.")
    parser.add_argument("out", type=Path, help="the PNG file to write")
    out = parser.parse_args().out
    with tempfile.TemporaryDirectory() as folder:
        make(Project(Path(folder).resolve()), out)


if __name__ == "__main__":
    main()
