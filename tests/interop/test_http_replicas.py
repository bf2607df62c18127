"""Replicas with a ledger each behind nginx, with the file that docs/http.md gives."""

import asyncio
import json
import ssl
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from conftest import CHILD, program
from mcp import MCPError
from served import ERAS, connected, documented, eventually, free_port, gateway, running

TOKEN = "0123456789abcdef-shared"
LEDGERS = [f".metamcp/ledger-{number}.jsonl" for number in range(3)]
# Enough that every replica gets some, however they are hashed.
CLIENTS = 40


def nginx(root, port, replicas):
    site = documented("nginx")
    changes = {"listen 443": f"listen 127.0.0.1:{port}", "/etc/metamcp": str(root)}
    changes |= {f"127.0.0.1:808{n}": replica.said.split("/")[2] for n, replica in enumerate(replicas, 1)}
    for old, new in changes.items():
        assert old in site
        site = site.replace(old, new)
    folders = "".join(f"{use}_temp_path {use};" for use in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    main = "daemon off; master_process off; pid nginx.pid; error_log stderr notice; events {}"
    (root / "nginx.conf").write_text(f"{main} http {{ access_log off; {folders}\n{site} }}")
    return running([program("nginx"), "-e", "stderr", "-p", root, "-c", "nginx.conf"], "getrlimit")


def certified(project):
    """Makes the certificate that nginx needs, and gives what a client needs to trust it."""
    certificate = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    files = ["-keyout", "privkey.pem", "-out", "fullchain.pem"]
    subprocess.run([program("openssl"), *certificate.split(), *files], cwd=project.root, check=True)
    return ssl.create_default_context(cafile=project.root / "fullchain.pem")


@pytest.fixture
def team(project):
    project.servers(a={"command": CHILD, "args": [str(project.root / "a")], "timeoutMs": 600_000})
    port, trust = free_port(), certified(project)
    with ExitStack() as stack:
        replicas = [
            stack.enter_context(gateway(project, "--allow-writes", "--ledger", ledger, METAMCP_HTTP_BEARER_TOKEN=TOKEN))
            for ledger in LEDGERS
        ]
        stack.enter_context(nginx(project.root, port, replicas))
        options = {"verify": trust, "headers": {"Authorization": f"Bearer {TOKEN}"}}
        yield SimpleNamespace(
            replicas=replicas, connect=lambda era: connected(f"https://127.0.0.1:{port}/mcp", era, **options)
        )


def received(project, method):
    """What the children of all replicas have been sent."""
    journal = project.root / "a.journal"
    lines = journal.read_text().split("\n")[:-1] if journal.exists() else []
    return [message["params"] for message in map(json.loads, lines) if message.get("method") == method]


async def until(what, holds):
    await asyncio.to_thread(eventually, what, holds)


def names(records):
    """The name of each call, which is that of one of its arguments, so that its decision shows it."""
    return sorted(name for record in records for name in record.get("argNames", []) if name != "act")


@pytest.mark.parametrize("era", ERAS)
def test_one_replica_is_killed_and_the_ledgers_hold_every_call_that_ran(project, team, era):
    failed = []

    async def work(number):
        async with team.connect(era) as client:
            for stage, act in [("before", {}), ("during", {"waitFor": str(project.root / "go")}), ("after", {})]:
                args = {f"{stage}-{number}": 1, "act": act}
                try:
                    result = await client.call_tool("mcp_call", {"server": "a", "tool": "write", "args": args})
                    assert result.content[0].text == "done"
                except MCPError:
                    failed.append(f"{stage}-{number}")
                    await until("the replica has gone", (project.root / "go").exists)

    async def kill():
        await until("every client has a call in flight", lambda: len(received(project, "tools/call")) == 2 * CLIENTS)
        team.replicas[0].kill()
        team.replicas[0].wait()
        project.write("go", "")

    async def together():
        await asyncio.gather(kill(), *map(work, range(CLIENTS)))

    asyncio.run(together())
    killed, *survivors = map(project.ledger, LEDGERS)
    ran = names({"argNames": call["arguments"]} for call in received(project, "tools/call"))
    assert ran == sorted(f"{stage}-{number}" for stage in ["before", "during", "after"] for number in range(CLIENTS))
    assert names(sum(survivors, killed)) == ran

    verdicts = [project.verified("--ledger", ledger) for ledger in LEDGERS]
    assert sum(verdict["replayed"] for verdict in verdicts) == len(ran)
    ended = {record["call"] for record in killed if record["type"] == "outcome"}
    assert names(record for record in killed if record["seq"] not in ended) == sorted(failed)
    assert 0 < len(failed) < CLIENTS
    assert all(name.startswith("during") for name in failed)


@pytest.mark.parametrize("era", ERAS)
def test_progress_and_cancellation_pass_through_nginx(project, team, era):
    async def work():
        async with team.connect(era) as client:
            begun = asyncio.Event()

            async def progress(*_):
                begun.set()

            call = {"server": "a", "tool": "read", "args": {"act": {"progress": ["begun"], "silent": True}}}
            task = asyncio.create_task(client.call_tool("mcp_call", call, progress_callback=progress))
            await asyncio.wait_for(begun.wait(), 120)
            told = len(received(project, "notifications/cancelled"))
            task.cancel()
            await until("the child is told", lambda: len(received(project, "notifications/cancelled")) > told)

    for _ in range(6):
        asyncio.run(work())

    def statuses():
        return [record["status"] for ledger in LEDGERS for record in project.ledger(ledger) if "status" in record]

    eventually("every outcome is recorded", lambda: statuses() == ["unknown"] * 6)
