"""Another author's witness cosigns our checkpoints, Go checks them, and docs/compliance.md works as it is typed."""

import json
import os
import subprocess
from contextlib import contextmanager

import pytest
from conftest import CHILD, HERE, METAMCP, program, typed
from served import eventually, free_port, running

WITNESS = HERE / "witness/.venv/bin/aics-witness"
ORIGIN = "example.com/metamcp/prod"
CHECKPOINT = ["checkpoint", "--sign-key", "log.pem", "--trust", "trust.txt"]
KEYGEN, FIRST_CHECKPOINT, NIGHTLY, ONE_CALL, NEW_KEY, RETENTION, ERASURE = typed("compliance.md")


class Witness:
    def __init__(self, project, name):
        self.project = project
        self.name = name
        self.port = free_port()
        self.folder = project.root / name
        self.folder.mkdir()
        self.key = self.run("init", "--name", f"{name}.example.org").split()[-1]

    def run(self, *args):
        return subprocess.run([WITNESS, *args], cwd=self.folder, check=True, capture_output=True, text=True).stdout

    @contextmanager
    def serving(self):
        """It accepts every key that the trust file has for the log."""
        for key in log_keys(self.project):
            self.run("add-log", "--origin", ORIGIN, "--vkey", key)
        with running([WITNESS, "serve", "--listen", f"127.0.0.1:{self.port}"], "listening", cwd=self.folder):
            yield


def log_keys(project):
    lines = (project.root / "trust.txt").read_text().splitlines()
    return [line.split()[1] for line in lines if line.startswith("log ")]


def call(project, text="hello", principal="ana"):
    project.run("call", "a", "read", json.dumps({"path": text}), "--keep-content", "--principal", principal)


@pytest.fixture
def witnesses(project):
    project.servers(a={"command": CHILD})
    project.write(".metamcp/policies/p.cedar", "// Tout <est> permis, même ça.\npermit (principal, action, resource);")
    call(project, "/srv/docs/plan.md")
    project.shell(KEYGEN)
    both = [Witness(project, "one"), Witness(project, "two")]
    lines = [f"witness {it.name} {it.key} http://127.0.0.1:{it.port}" for it in both]
    with (project.root / "trust.txt").open("a") as trust:
        trust.write("\n".join([*lines, "group both all one two", "quorum both", ""]))
    return both


@pytest.fixture(scope="module")
def go_check(tmp_path_factory):
    built = tmp_path_factory.mktemp("go") / "check"
    env = os.environ | {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "GOCACHE": str(built.with_name("cache"))}
    subprocess.run([program("go"), "build", "-o", built, HERE / "witness/check.go"], env=env, check=True)
    return built


def test_go_accepts_the_checkpoints_and_receipts_that_a_real_witness_has_cosigned(project, witnesses, go_check):
    with witnesses[0].serving(), witnesses[1].serving():
        for calls in [0, 1, 0, 3]:
            for _ in range(calls):
                call(project)
            assert "by `one`, `two`" in project.run(*CHECKPOINT).stdout
    project.run("export-evidence", "--witnessed", "--out", "b.json")
    project.run("receipt", 10, "--out", "r.json", "--with-content")
    project.shell("metamcp-verify b.json --trust trust.txt --max-delay 10m; metamcp-verify r.json --trust trust.txt")
    project.shell("jq -S . b.json > saved.json; metamcp-verify saved.json --trust trust.txt")

    go = f"{go_check} '{log_keys(project)[0]}'"
    assert project.shell(f"{go} b.json").split("\n") == ["checkpoint 3", "checkpoint 6", "checkpoint 15", ""]
    assert project.shell(f"{go} r.json").split("\n") == ["record 0", "record 10", "record 11", ""]
    for name, honest, forged in [("b.json", '"ana"', '"bob"'), ("r.json", "index 11", "index 12")]:
        project.write("forged.json", (project.root / name).read_text().replace(honest, forged))
        project.shell(f"{go} forged.json", status=1)


def test_a_real_witness_refuses_a_second_ledger_and_a_cut_one(project, witnesses):
    with witnesses[0].serving(), witnesses[1].serving():
        call(project)
        project.run(*CHECKPOINT)
        project.shell("mkdir true; mv .metamcp/ledger.jsonl* true")
        for words in ["more than the ledger has", "has cosigned other records", "has cosigned other records"]:
            call(project)
            assert words in project.run(*CHECKPOINT, status=1).stderr
        project.shell("rm -r .metamcp/ledger.jsonl*; mv true/ledger.jsonl .metamcp")
        call(project)
        project.run(*CHECKPOINT)


def test_every_catches_up_once_a_real_witness_is_back(project, witnesses):
    every = [METAMCP, *CHECKPOINT, "--every", "1s"]
    with witnesses[0].serving(), running(every, "quorum was not reached", cwd=project.root, env=project.env) as process:
        call(project)
        with witnesses[1].serving():
            eventually("it catches up", lambda: "Witnessed 6 records" in process.log())
    assert process.returncode == 0


def test_the_page_works_as_typed(project, witnesses):
    with witnesses[0].serving(), witnesses[1].serving():
        assert "Witnessed 3 records" in project.shell(FIRST_CHECKPOINT)
        assert "witnessed in the log" in project.shell(NIGHTLY)
        assert "Exported 0 records" in project.shell("sh nightly.sh 3000-01-01")
        assert "its content (`args`, `result`)" in project.shell(ONE_CALL)
    project.shell(NEW_KEY)
    with witnesses[0].serving(), witnesses[1].serving():
        call(project, principal="bob")
        project.run("checkpoint", "--sign-key", "log-2.pem", "--trust", "trust.txt")
    assert "Exported 3 records" in project.shell("sh nightly.sh 3000-01-02")
    assert "Pruned 0 segments" in project.shell(RETENTION)
    assert "Pruned 1 segment" in project.shell(RETENTION.replace("400 days ago", "tomorrow"))
    assert "Erased what is kept of 1 attempt" in project.shell(ERASURE)
    project.shell("grep -r plan.md .metamcp", status=1)
    assert "3 bundles, as one history" in project.shell("metamcp-verify bundles/*.json --trust trust.txt")
