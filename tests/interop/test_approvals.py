"""Asking a person, with the official Python client, a terminal, and OpenSSH's own keys and tools."""

import asyncio
import json
import os
import pty
import subprocess
from contextlib import ExitStack

import pytest
from conftest import CHILD, METAMCP, program, typed
from mcp import Client, StdioServerParameters, types
from served import ERAS, PATIENCE, eventually, gateway, running
from test_ocsf import check, events
from test_python_client import decide_again_with_stock_cedar

LEAD = """permit (principal, action, resource)
when { context has approval && context.approval.groups.contains("leads") && context.approval.by != principal };"""
CALL = ["call", "a", "write", '{"to": "production"}', "--allow-writes", "--principal", "agent"]


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize("era", ERAS)
def test_the_python_client_asks_its_user_and_a_write_runs_only_on_yes(project, era, transport):
    project.servers(fs={"command": program("mcp-server-filesystem"), "args": [str(project.root)]})
    project.run("policy", "init", "--ask")
    questions = []

    async def ask(_context, params):
        questions.append(params.message)
        return types.ElicitResult(action="accept" if "yes.txt" in params.message else "decline")

    async def session(server):
        async with Client(server, mode=era, elicitation_callback=ask) as client:
            return [
                await client.call_tool("mcp_call", {"server": "fs", "tool": "write_file", "args": args})
                for args in ({"path": str(project.root / name), "content": "Hello"} for name in ["yes.txt", "no.txt"])
            ]

    with ExitStack() as stack:
        server = StdioServerParameters(command=METAMCP, args=["--allow-writes"], cwd=project.root, env=project.env)
        if transport == "http":
            server = stack.enter_context(gateway(project, "--allow-writes")).said
        accepted, declined = asyncio.run(session(server))
    assert not accepted.is_error and (project.root / "yes.txt").read_text() == "Hello"
    assert declined.structured_content["error"]["code"] == "approval_refused"
    assert not (project.root / "no.txt").exists()
    assert len(questions) == 2 and '"content": "Hello"' in questions[0]
    assert project.verified()["approvals"]["confirmed"] == 1


def at_a_terminal(project, args, *dialogue):
    """Runs `metamcp` on a terminal, types each answer once its prompt is shown, and gives the exit status."""
    ours, theirs = pty.openpty()
    # `setsid --ctty` makes it the terminal on which ssh-keygen asks for a passphrase.
    command = ["setsid", "--ctty", "--wait", METAMCP, *args]
    process = subprocess.Popen(command, cwd=project.root, env=project.env, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    for prompt, answer in dialogue:
        shown = ""
        while prompt not in shown:
            shown += os.read(ours, 4096).decode()
        os.write(ours, answer.encode() + b"\n")
    status = process.wait(PATIENCE)
    os.close(ours)
    return status


@pytest.mark.parametrize(("answer", "status"), [("y", 0), ("n", 1), ("", 1)])
def test_call_asks_on_a_terminal(project, answer, status):
    project.servers(a={"command": CHILD})
    project.run("policy", "init", "--ask")
    assert at_a_terminal(project, CALL, ("Allow it? [y/N]", answer)) == status
    assert any(record["type"] == "outcome" for record in project.ledger()) == (status == 0)


def enrol(project, *keygen):
    project.servers(a={"command": CHILD})
    subprocess.run([program("ssh-keygen"), "-q", "-f", "ana", *keygen], cwd=project.root, check=True)
    key = (project.root / "ana.pub").read_text()
    project.write(".metamcp/policies/p.cedar", LEAD)
    project.write(".metamcp/policies/approvers.json", {"ana": {"groups": ["leads"], "keys": [key]}})
    project.write("allowed_signers", f"ana {key}")


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
def test_an_ssh_key_approves_a_waiting_call_and_ssh_keygen_accepts_the_recorded_signature(project, kind):
    enrol(project, "-t", kind, "-N", "")
    with running([METAMCP, *CALL], "Request ", cwd=project.root, env=project.env) as call:
        [request] = json.loads(project.run("approvals", "--json").stdout)
        assert '"to": "production"' in project.run("approve", request["id"], "--key", "ana", "--yes").stderr
        assert call.wait(PATIENCE) == 0

    project.run("keygen", "--out", "k.pem")
    project.run("export-evidence", "--sign-key", "k.pem", "--out", "b.json")
    assert "1 call approved by ana" in project.shell(
        "metamcp-verify b.json --key k.pub.pem --policies .metamcp/policies"
    )
    answer = """jq -jcS '.records[] | select(.type == "approval")"""
    assert (
        'Good "metamcp-approval" signature for ana'
        in project.shell(f"""
        {answer} | .signature.value' b.json > signature
        {answer} | .statement' b.json | ssh-keygen -Y verify -f allowed_signers -I ana -n metamcp-approval -s signature""")
    )
    assert len(decide_again_with_stock_cedar(project.ledger())) == 2

    project.run(*CALL, "--approval-wait", "0", status=1)
    [request] = json.loads(project.run("approvals", "--json").stdout)
    project.run("refuse", request["id"], "--key", "ana", "--yes", "--note", "Once is enough")
    assert not list((project.root / ".metamcp/ledger.jsonl.held").iterdir())
    assert "Once is enough" in project.run(*CALL, status=1).stderr
    found = events(project)
    assert [event["disposition"] for event in found] == ["Delayed", "Approved", "Delayed", "Blocked"]
    for event in found:
        check(event)


def test_approve_asks_first_and_ssh_keygen_asks_for_the_passphrase(project):
    enrol(project, "-t", "ed25519", "-N", "open sesame")
    project.run(*CALL, "--approval-wait", "0", status=1)
    approve = ["approve", "1", "--key", "ana"]
    assert at_a_terminal(project, approve, ("as ana? [y/N]", "y"), ("passphrase", "wrong")) == 2
    assert at_a_terminal(project, approve, ("as ana? [y/N]", "y"), ("passphrase", "open sesame")) == 0
    project.run(*CALL)


def test_a_key_in_an_agent_approves(project):
    enrol(project, "-t", "ed25519", "-N", "")
    project.run(*CALL, "--approval-wait", "0", status=1)
    project.shell("ssh-agent sh -c 'ssh-add -q ana && rm ana && metamcp approve 1 --key ana.pub --yes'")
    project.run(*CALL)


@pytest.mark.parametrize("before", ["true", "metamcp call a read && sleep 1 && metamcp policy init"])
def test_the_page_on_asking_a_person_works_as_typed(project, before):
    project.servers(a={"command": CHILD}, ci={"command": CHILD, "args": [str(project.root / "ci")]})
    project.write("ci.script", {"tools": [{"name": "deploy", "annotations": {"readOnlyHint": False}}]})
    project.shell(f"mkdir -p ~ && {before}")
    shown = project.shell("".join(typed("approvals.md")))
    assert "1 call approved by ana" in shown and 'Good "metamcp-approval" signature for ana' in shown
    eventually(
        "the deployment has run once", lambda: (project.root / "ci.journal").read_text().count("tools/call") == 1
    )
