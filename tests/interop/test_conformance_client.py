"""The client half of the official conformance suite, against the real binary."""

import json
import re
import subprocess
import sys

import pytest
from conftest import HERE, METAMCP, program

REQUIREMENTS = HERE / "node_modules/@modelcontextprotocol/conformance/requirements"
# The scenarios that each revision requires.
COUNTS = {"2025-11-25": 18, "2026-07-28": 32}


def required(revision):
    listed = (REQUIREMENTS / f"{revision}.yaml").read_text().split("\nclient:\n")[1].split("\n\n")[0]
    return re.findall(r"- (\S+)", listed)


def test_the_documented_counts():
    assert {revision: len(required(revision)) for revision in COUNTS} == COUNTS


@pytest.mark.parametrize(("revision", "scenario"), [(each, name) for each in COUNTS for name in required(each)])
def test_scenario(revision, scenario, tmp_path):
    client = f"{sys.executable} {HERE / 'conformance_client.py'} {METAMCP}"
    flags = ["--scenario", scenario, "--spec-version", revision, "--timeout", "120000", "--output-dir", tmp_path]
    ran = subprocess.run(
        [program("conformance"), "client", "--command", client, *flags], capture_output=True, text=True, check=False
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    [results] = tmp_path.rglob("checks.json")
    statuses = {check["status"] for check in json.loads(results.read_text())}
    assert "SUCCESS" in statuses
    assert not statuses & {"FAILURE", "WARNING"}, ran.stdout + ran.stderr
