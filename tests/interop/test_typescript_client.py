"""Runs the tests that are written in TypeScript."""

import subprocess

import pytest
from conftest import HERE


@pytest.mark.parametrize("file", ["client.test.ts", "confirm.test.ts", "features.test.ts"])
def test_the_official_typescript_clients(project, file):
    command = ["node", "--test", "--test-reporter=tap", file]
    ran = subprocess.run(command, cwd=HERE, env=project.env, capture_output=True, text=True, timeout=600, check=False)
    assert ran.returncode == 0 and "# pass 4" in ran.stdout, ran.stdout + ran.stderr
