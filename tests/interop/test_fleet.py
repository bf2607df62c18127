"""Replicas on one PostgreSQL ledger, while they, their connections and the database fail."""

import json
import random
import signal
import socket
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count

import pytest
from conftest import METAMCP
from postgres import Proxy, postgres
from served import eventually, free_port, gateway
from shared_ledger import SharedLedger, call, health, use
from test_http_replicas import certified, nginx

WRITES = 150
APPROVED = 6


@pytest.fixture
def ledger(project):
    with postgres() as server:
        yield SharedLedger(project, server)


def replica(project, name, *flags, port=0):
    """It has a state folder of its own, as it would on another machine."""
    own = ["--state-dir", f"state-{name}", "--policies", ".metamcp/policies"]
    return gateway(project, *own, "--allow-writes", "--approval-wait", "0", *flags, port=port)


def is_a_commit(message):
    return message.endswith(b"; COMMIT\0") and b"metamcp_records" in message


class Load:
    """Clients that keep calling. Each read and write has a name of its own, which its decision shows."""

    def __init__(self, url, context):
        self.answers = {}
        self.numbers = count()
        self.is_done = threading.Event()
        self.send = lambda tool, args: call(url, tool, args, context)

    def keep_calling(self, seed):
        chance = random.Random(seed)
        while not self.is_done.is_set():
            [tool] = chance.choices(["read", "write", "plain"], [5, 2, 2])
            name = f"{tool}-{next(self.numbers)}"
            # All the calls of `plain` are the same, so they race for each approval.
            self.answers[name] = self.send(tool, {"plain" if tool == "plain" else name: 1})
            if self.answers[name] in ("lost", "ledger_unavailable"):
                self.is_done.wait(0.02)

    def count(self, answer):
        return list(self.answers.values()).count(answer)

    def wait_for(self, answer, more=60):
        wanted = self.count(answer) + more
        eventually(f"{more} more calls end as {answer}", lambda: self.count(answer) >= wanted)


def test_three_replicas_behind_nginx_keep_one_chain_through_kills_crashes_and_cuts(project, ledger):
    ledger.limit_writes(WRITES)
    chance, cuts = random.Random(17), Counter()

    def cut_some_commits(message):
        cut = is_a_commit(message) and chance.random() < 0.1 and chance.choice(["before", "after"])
        cuts[cut] += 1
        return cut

    def approve_one():
        requests = json.loads(project.run("approvals", "--json").stdout)
        command = [METAMCP, "approve", *(str(request["id"]) for request in requests[:1]), "--key", "ana", "--yes"]
        return subprocess.run(command, cwd=project.root, env=project.env, check=False).returncode == 0

    with ExitStack() as stack:
        proxy = stack.enter_context(Proxy(ledger.server.port))
        ports = [free_port() for _ in range(4)]

        def start(number):
            flags = ["--ledger", ledger.url(port=proxy.port)]
            return stack.enter_context(replica(project, number, *flags, port=ports[number]))

        replicas = [start(number) for number in range(3)]
        load = Load(f"https://127.0.0.1:{ports[3]}/mcp", certified(project))
        stack.enter_context(nginx(project.root, ports[3], replicas))
        pool = stack.enter_context(ThreadPoolExecutor(12))
        stack.callback(load.is_done.set)
        clients = [pool.submit(load.keep_calling, seed) for seed in range(12)]
        proxy.on_message = cut_some_commits

        for turn in range(APPROVED):
            load.wait_for("ok")
            eventually("a request is approved", approve_one)
            if turn % 2 == 0:
                replicas[turn // 2].kill()
                replicas[turn // 2].wait()
                load.wait_for("ok")
                replicas[turn // 2] = start(turn // 2)
            else:
                ledger.server.crash()
                load.wait_for("ledger_unavailable", 20)
                assert [health(it.said) for it in replicas] == [503] * 3
                ledger.server.start()
                eventually("all are well", lambda: [health(it.said) for it in replicas] == [200] * 3)
        load.wait_for("denied", 20)
        load.is_done.set()
        for client in clients:
            client.result()

    verdict = project.verified()
    allowed = ledger.records(type="decision", decision="allow")
    recorded = Counter(record["argNames"][0] for record in allowed)
    ran = Counter(name for params in ledger.calls() for name in params["arguments"])
    print(Counter(load.answers.values()), cuts, len(ran), recorded["plain"], ran["plain"], verdict)
    assert cuts["before"] > 0 < cuts["after"] and len({record["instance"] for record in allowed}) > 3
    assert ran <= recorded, "every call has its record"
    assert all(times == 1 for name, times in recorded.items() if name != "plain"), "no call is decided or sent twice"
    for name, answer in load.answers.items():
        if not name.startswith("plain") and answer != "lost":
            assert ran[name] == (answer == "ok"), (name, answer)
    assert sum(name.startswith("write") for name in recorded) == WRITES
    spent = [record["held"] for record in allowed if record["childTool"] == "plain"]
    assert 0 < len(spent) == len(set(spent)) <= len(ledger.records(type="approval")) == APPROVED
    assert ledger.records(type="recovery") == []


@pytest.mark.parametrize("tallies", [False, True])
def test_a_commit_whose_answer_is_lost_is_looked_up_and_never_made_twice(project, ledger, tallies):
    if tallies:
        ledger.limit_writes(3)
    with Proxy(ledger.server.port) as proxy, replica(project, 1, "--ledger", ledger.url(port=proxy.port)) as served:

        def call_with(*cuts):
            """The first is for the commit of its decision, and the second for that of its outcome."""
            cuts = iter(cuts)
            proxy.on_message = lambda message: is_a_commit(message) and next(cuts, None)
            return call(served.said, "write")

        assert call_with("before") == "ledger_unavailable"
        assert [call_with("after", "after"), call_with(None, "before", "before")] == ["ok", "ok"]
        eventually("the outcome is recorded", lambda: len(ledger.records(type="outcome")) == 2)
        assert [call_with(), call_with()] == ["ok", "denied" if tallies else "ok"]
    assert len(ledger.calls()) == len(ledger.records(decision="allow")) == len(ledger.records(type="outcome"))
    assert project.verified()["ok"]


def test_a_lost_commit_whose_place_has_been_pruned_is_not_taken_as_made(project, ledger):
    def cut_the_commit(message):
        if is_a_commit(message):
            proxy.on_message = prune_before_the_look
            return "before"
        return None

    def prune_before_the_look(_):
        proxy.on_message = lambda _: None
        assert [call(other.said) for _ in range(2)] == ["ok", "ok"]
        project.run("export-evidence", "--out", "all.json")
        flags = ["--before", "3000-01-01", "--exported", "all.json", "--ledger", ledger.url("metamcp_retention")]
        project.run("ledger", "prune", *flags)

    with (
        Proxy(ledger.server.port) as proxy,
        replica(project, 1, "--ledger", ledger.url(port=proxy.port)) as served,
        replica(project, 2) as other,
    ):
        assert [call(served.said), call(other.said)] == ["ok", "ok"]
        eventually("the outcomes are recorded", lambda: len(ledger.records(type="outcome")) == 2)
        proxy.on_message = cut_the_commit
        assert call(served.said) == "ledger_unavailable"
        eventually("the ledger is pruned", lambda: ledger.records() == [])
    assert len(ledger.calls()) == 4


def test_tallied_calls_share_commits_and_one_that_fails_spends_nothing(project, ledger):
    ledger.limit_writes(100)
    cuts = []

    def cut_those_with_many(message):
        if is_a_commit(message) and message.count(b'"tallies":{') > 1 and len(cuts) < 3:
            cuts.append("before")
            return "before"

    with Proxy(ledger.server.port) as proxy, replica(project, 1, "--ledger", ledger.url(port=proxy.port)) as served:
        proxy.on_message = cut_those_with_many
        with ThreadPoolExecutor(32) as pool:
            answers = Counter(pool.map(lambda _: call(served.said, "write"), range(300)))
    assert cuts and answers["ok"] == len(ledger.calls()) == 100 and answers["ledger_unavailable"] > 1
    assert project.verified()["history"]["checked"] >= 100


def test_a_call_that_ends_while_the_database_is_away_is_answered_and_gets_its_outcome_later(project, ledger):
    with replica(project, 1) as served, ThreadPoolExecutor() as pool:
        slow = pool.submit(call, served.said, "write", {"act": {"waitFor": str(project.root / "go")}})
        eventually("the child has the call", ledger.calls)
        ledger.server.crash()
        project.write("go", "")
        assert [slow.result(), call(served.said), health(served.said)] == ["ok", "ledger_unavailable", 503]
        ledger.server.start()
        eventually("the outcome is recorded", lambda: ledger.records(type="outcome"))
        assert [call(served.said), health(served.said)] == ["ok", 200]


@pytest.mark.parametrize("flags", [[], ["--keep-content"]])
def test_a_database_that_hangs_gets_calls_refused_until_it_is_back(project, ledger, flags):
    with replica(project, 1, *flags) as served:
        assert call(served.said) == "ok"
        with ledger.server.frozen():
            assert [call(served.said) for _ in range(3)] == ["ledger_unavailable"] * 3
            assert health(served.said) == 503
        eventually("calls go on", lambda: call(served.said) == "ok")
    assert len(ledger.calls()) == 2 and project.verified()["ok"]


def test_a_replica_that_is_suspended_in_its_turn_loses_it(project, ledger):
    ledger.limit_writes(1)
    with (
        Proxy(ledger.server.port) as proxy,
        replica(project, 1, "--ledger", ledger.url(port=proxy.port)) as sleeper,
        replica(project, 2) as other,
        ThreadPoolExecutor() as pool,
    ):
        assert [call(sleeper.said), call(other.said)] == ["ok", "ok"]

        def suspend_it(message):
            if b"LOCK TABLE" in message:
                proxy.on_message = lambda _: None
                sleeper.send_signal(signal.SIGSTOP)

        proxy.on_message = suspend_it
        late = pool.submit(call, sleeper.said, "write")
        try:
            idle = "SELECT 1 FROM pg_stat_activity WHERE state = 'idle in transaction'"
            eventually("it has the turn", lambda: ledger.sql(idle))
            assert call(other.said, "write") == "ok"
        finally:
            sleeper.send_signal(signal.SIGCONT)
        assert late.result() in ("ledger_unavailable", "denied")
        eventually("it goes on", lambda: call(sleeper.said, "write") == "denied")
    assert [params["name"] for params in ledger.calls()].count("write") == 1
    assert project.verified()["ok"]


def assert_a_loss_is_on_record(project, ledger, last):
    [loss] = ledger.records(type="recovery")
    assert (loss["reason"], loss["lastSeq"], loss["lastHash"]) == ("truncated", last["seq"], last["hash"])
    project.run("export-evidence", "--out", "b.json")
    assert "records were lost" in project.shell("metamcp verify b.json || true")


def test_a_restore_while_no_gateway_runs_is_noticed_and_recorded(project, ledger):
    owner = ledger.url("postgres")
    project.run("call", "a", "read")
    project.shell(f"pg_dump --clean {owner} > backup.sql")
    project.run("call", "a", "read")
    last = ledger.records()[-1]
    project.shell(f"psql -q {owner} -f backup.sql")
    assert "has lost records" in project.run("call", "a", "read").stderr
    project.run("call", "a", "read")
    assert_a_loss_is_on_record(project, ledger, last)


@pytest.mark.parametrize("standby", ["lagging", "synchronous"])
def test_a_failover_loses_records_on_record_unless_the_standby_is_synchronous(project, ledger, standby):
    ledger.limit_writes(2)
    primary = ledger.server
    second = type(primary)(primary.folder)
    url = ledger.url().replace(f"{primary.port}", f"{primary.port},127.0.0.1:{second.port}")
    with replica(project, 1, "--ledger", url) as served, ExitStack() as stack:
        assert call(served.said, "write") == "ok"
        primary.run("pg_basebackup", "-d", primary.url(""), "-D", "second", "-R", "-c", "fast", "--no-sync")
        second.start(*(["primary_conninfo="] if standby == "lagging" else []), data="second")
        stack.callback(second.stop)
        if standby == "synchronous":
            primary.sql("postgres", "ALTER SYSTEM SET synchronous_standby_names = '*'")
            primary.sql("postgres", "SELECT pg_reload_conf()")
            state = "SELECT sync_state FROM pg_stat_replication"
            eventually("it is synchronous", lambda: primary.sql("postgres", state) == [("sync",)])
        assert call(served.said, "write") == "ok"
        last = ledger.records()[-1]

        primary.crash()
        assert call(served.said) == "ledger_unavailable"
        second.sql("postgres", "SELECT pg_promote()")
        ledger.server = second
        project.env["METAMCP_LEDGER"] = ledger.url()
        eventually("it finds the new primary", lambda: health(served.said) == 200)
        if standby == "synchronous":
            assert call(served.said, "write") == "denied"
            assert ledger.records(type="recovery") == [] and last in ledger.records()
        else:
            assert call(served.said, "write") == "ledger_unavailable", "the tally is no longer known"
            assert_a_loss_is_on_record(project, ledger, last)


def test_a_host_that_hangs_or_takes_no_writes_is_passed_over(project, ledger):
    first = ledger.server
    with socket.create_server(("127.0.0.1", 0)) as silent, postgres() as second:
        second.sql("postgres", f"CREATE DATABASE {ledger.name}")
        hosts = ",127.0.0.1:".join(map(str, [silent.getsockname()[1], first.port, second.port]))
        url = ledger.url("postgres", port=hosts) + "?connect_timeout=1"
        ledger.limit_writes(2)
        with replica(project, 1, "--ledger", url) as served:
            assert call(served.said, "write") == "ok"
            first.sql("postgres", "ALTER SYSTEM SET default_transaction_read_only = on")
            first.sql("postgres", "SELECT pg_reload_conf()")
            project.shell(f"pg_dump {ledger.url('postgres')} | psql -q {second.url(ledger.name)}")
            eventually("it finds the other host", lambda: call(served.said, "write") == "ok")
            project.run("call", "a", "read", "--ledger", second.url(ledger.name))
            eventually("it reads from there too", lambda: call(served.said, "write") == "denied")
            assert health(served.said) == 200


def test_many_calls_that_are_held_at_once_under_tallies_all_get_their_request(project, ledger):
    ledger.limit_writes(1)
    with replica(project, 1) as served, ThreadPoolExecutor(40) as pool:
        answers = Counter(pool.map(lambda number: call(served.said, "plain", {"n": number % 10}), range(200)))
    assert answers == {"approval_required": 200} and len(ledger.records(code="approval_required")) == 10


def test_methods_and_large_calls_keep_their_content_under_tallies(project, ledger):
    ledger.limit_writes(8)
    steps = [{"id": name, "server": "a", "tool": "read"} for name in ["one", "two"]]
    spec = {"effects": "read", "inputSchema": {"type": "object"}, "steps": steps}
    manifest = {"apiVersion": "metamcp.io/v1alpha1", "kind": "Method", "metadata": {"name": "m", "version": "1.0.0"}}
    project.write("state-1/methods/m.json", manifest | {"spec": spec})
    with replica(project, 1, "--keep-content") as served, ThreadPoolExecutor(16) as pool:
        runs = [pool.submit(use, served.said, "mcp_run", {"method": "m"}) for _ in range(8)]
        calls = [pool.submit(call, served.said, "write", {"text": "é" * 150_000}) for _ in range(8)]
        assert [it.result() for it in runs + calls] == ["ok"] * 16
    assert ledger.sql("""SELECT count(*) FROM metamcp_content WHERE text LIKE '%{"result":%'""") == [(32,)]
    assert project.verified()["replayed"] == 32
