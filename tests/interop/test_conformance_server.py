"""The official conformance suite, with the gateway as the server. docs/http.md gives the counts."""

import json
import re
import subprocess
from fnmatch import fnmatch

import pytest
from conftest import program
from served import free_port, gateway

BOTH = {"dns-rebinding-protection", "prompts-list", "resources-list", "server-sse-multiple-streams", "tools-list"}
PASSED = {
    "2025-11-25": BOTH | {"logging-set-level", "ping", "server-initialize", "server-session-lifecycle"},
    "2026-07-28": BOTH
    | {
        "caching",
        "http-header-validation",
        "input-required-result-unsupported-methods",
        "input-required-result-validate-input",
        "sep-2164-resource-not-found",
    },
}
# How many checks pass, those of the wire schema apart.
CHECKS = {"2025-11-25": 12, "2026-07-28": 57}
# Each of these asks by name for a tool, a prompt or a resource of the suite's own example server.
NEED_FIXTURES = [
    "completion-complete",
    "elicitation-*",
    "http-custom-header-server-validation",
    "input-required-result-*",
    "json-schema-2020-12",
    "prompts-get-*",
    "resources-*subscribe",
    "resources-read-*",
    "resources-templates-read",
    "server-sse-polling",
    "tasks-*",
    "tools-call-*",
]


def run_suite(project, revision):
    """Each scenario's checks, but for those that only inform."""
    port, out = free_port(), project.root / "results"
    with gateway(project, "--allow-origin", f"http://127.0.0.1:{port}", port=port) as server:
        command = [program("conformance"), "server", "--url", server.said, "--requirements", revision]
        subprocess.run([*command, "--timeout", "120000", "--output-dir", out], timeout=900, check=False)
    return {
        re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.+", path.parent.name)[1]: [
            check for check in json.loads(path.read_text()) if check["status"] not in {"INFO", "SKIPPED"}
        ]
        for path in out.glob("*/checks.json")
    }


@pytest.mark.parametrize("revision", PASSED)
def test_every_check_that_needs_no_fixture_passes(project, revision):
    passed, checks = set(), 0
    for scenario, results in run_suite(project, revision).items():
        failures = [check for check in results if check["status"] != "SUCCESS"]
        assert "wire-schema-valid" not in [check["id"] for check in failures], failures
        checks += sum(check["status"] == "SUCCESS" and check["id"] != "wire-schema-valid" for check in results)
        if results and not failures:
            passed.add(scenario)
        elif scenario == "server-stateless":
            assert all("does not list the diagnostic tool" in check["errorMessage"] for check in failures), failures
        else:
            assert any(fnmatch(scenario, pattern) for pattern in NEED_FIXTURES), (scenario, failures)
    assert (passed, checks) == (PASSED[revision], CHECKS[revision])
