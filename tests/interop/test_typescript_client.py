"""Runs `client.test.ts`."""

import subprocess

from conftest import HERE


def test_the_official_typescript_clients(project):
    command = ["node", "--test", "--test-reporter=tap", "client.test.ts"]
    ran = subprocess.run(command, cwd=HERE, env=project.env, capture_output=True, text=True, timeout=600, check=False)
    assert ran.returncode == 0 and "# pass 4" in ran.stdout, ran.stdout + ran.stderr
