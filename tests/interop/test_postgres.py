"""A ledger in PostgreSQL: the store's suite, every command, the roles, TLS, and copies."""

import http.cookiejar
import json
import os
import shutil
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from conftest import CHILD, METAMCP, ROOT, program, typed
from postgres import PASSWORD, USER, postgres
from served import eventually, gateway, running
from shared_ledger import SharedLedger, call
from test_witnesses import CHECKPOINT, KEYGEN, Witness

STORED = ROOT / "fixtures/stored"
FOREVER = ["--before", "3000-01-01"]


@pytest.fixture(scope="module")
def server():
    with postgres() as server:
        yield server


@pytest.fixture
def ledger(project, server):
    return SharedLedger(project, server)


def read(project, text, *flags):
    return project.run("call", "a", "read", json.dumps({"text": text}), "--keep-content", *flags)


def test_the_store_suite_passes_on_postgresql_as_it_does_on_a_file(server):
    env = os.environ | {"METAMCP_TEST_DATABASE": server.url(server.new_database())}
    command = ["cargo", "test", "--locked", "--lib", "ledger::tests", "--", "--include-ignored"]
    said = subprocess.run(command, cwd=ROOT, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout
    passed = [line for line in said.splitlines() if line.endswith(" ok")]
    on_a_file = sorted(line.replace("::file::", "::postgres::") for line in passed if "::file::" in line)
    assert on_a_file and on_a_file == sorted(line for line in passed if "::postgres::" in line)


def test_calls_are_logged_shown_exported_replayed_and_verified(project, ledger):
    assert "there is no ledger at postgres://metamcp_gateway@" in project.run("log", status=2).stderr
    hostile = "é'; DROP TABLE metamcp_records; -- \\' $$ \x00 😀"
    read(project, hostile, "--principal", hostile.replace("\x00", ""))
    project.run("call", "a", "write", status=1)
    rows = project.run("log", "--json").stdout.splitlines()
    assert [json.loads(row)["decision"] for row in rows] == ["allow", "deny"]
    assert len(project.run("log", "--json", "--grep", "drop table").stdout.splitlines()) == 1
    assert "DROP TABLE" in project.run("show", 1).stdout
    assert project.verified()["replayed"] == 2
    project.run("policy", "replay", ".metamcp/policies")
    assert "an unbroken chain of 5 records" in project.run("doctor").stdout
    assert "can change or delete" in project.run("doctor", "--ledger", ledger.url("postgres")).stdout
    assert "no segments" in project.run("ledger", "rotate", status=2).stderr
    assert not list(project.root.glob(".metamcp/ledger.jsonl*"))

    with running([METAMCP, "log", "--follow", "--json"], '"deny"', cwd=project.root, env=project.env) as log:
        read(project, "later", "--principal", "latecomer")
        eventually("the log follows", lambda: "latecomer" in log.log())
    ledger.sql("UPDATE metamcp_records SET record = replace(record, 'latecomer', 'nobody')")
    assert "is broken at row 6" in project.run("export-evidence", status=1).stderr


def test_the_databases_password_is_masked_and_reaches_no_child(project, ledger):
    secret = project.write("leak.txt", f"it is {PASSWORD}")
    assert "it is [REDACTED]" in project.run("call", "a", "read", json.dumps({"act": {"read": str(secret)}})).stdout
    seen = project.run("call", "a", "read", '{"act": {"whoami": true}}', "--json").stdout
    assert "PATH" in seen and "METAMCP_LEDGER" not in seen
    bare = ledger.url().replace(f":{PASSWORD}", "")
    project.run("log", "--ledger", bare, env={"PGPASSWORD": PASSWORD})
    wrong = project.run("log", "--ledger", bare, env={"PGPASSWORD": "wrong-pa55word"}, status=2).stderr
    assert "role, password" in wrong and "pa55word" not in wrong


def test_a_call_is_approved_from_another_folder_and_the_console_shows_it(project, ledger):
    held = [METAMCP, "call", "a", "plain", '{"to": "production"}', "--approval-wait", "600000"]
    elsewhere = ["--state-dir", "elsewhere", "--policies", ".metamcp/policies"]
    console = [METAMCP, "console", "--port", "0", *elsewhere]
    options = {"cwd": project.root, "env": project.env}
    with running(held, "Request ", **options) as waiting, running(console, "The console is at ", **options) as served:
        cookies = urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
        browser = urllib.request.build_opener(cookies, urllib.request.ProxyHandler({}))
        browser.open(served.said).close()

        def page(path):
            with browser.open(served.said.split("/?")[0] + path) as response:
                return response.read().decode()

        [request] = json.loads(project.run("approvals", "--json", *elsewhere).stdout)
        assert "production" in page(f"/calls/{request['id']}")
        project.run("approve", request["id"], "--key", "ana", "--yes", *elsewhere)
        assert waiting.wait() == 0
        eventually("the console has the call", lambda: "plain" in page("/activity"))
    assert ledger.sql("SELECT * FROM metamcp_held") == []
    project.run("export-evidence")
    assert "1 call approved by ana" in project.run("export-evidence", "--verify").stdout


def test_a_gateways_role_can_neither_change_nor_delete_nor_hide_a_record(project, ledger):
    read(project, "private")
    for statement in [
        "UPDATE metamcp_records SET record = ''",
        "DELETE FROM metamcp_records",
        "TRUNCATE metamcp_records",
        "DROP TABLE metamcp_records",
        "INSERT INTO metamcp_records VALUES (0, '', '') ON CONFLICT (seq) DO UPDATE SET record = ''",
        "INSERT INTO metamcp_pruned VALUES ('pruned/head', '')",
        "DELETE FROM metamcp_content",
    ]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            ledger.sql(statement, "metamcp_gateway")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        ledger.sql("UPDATE metamcp_records SET record = ''", "metamcp_retention")

    project.run("export-evidence", "--out", "b.json")
    for job in [["erase", *FOREVER, "--yes"], ["ledger", "prune", *FOREVER, "--exported", "b.json"]]:
        assert "prints the grants" in project.run(*job, status=2).stderr
    assert len(ledger.records()) == 3


def test_erasure_deletes_the_content_and_the_chain_still_verifies(project, ledger):
    read(project, "forget-me", "--principal", "ana")
    read(project, "keep-me", "--principal", "ben")
    project.run("erase", "--principal", "ana", "--yes", "--ledger", ledger.url("metamcp_retention"))
    dump = project.shell(f"pg_dump {ledger.url('postgres')}")
    assert "keep-me" in dump and "forget-me" not in dump
    assert project.verified()["ok"] and len(ledger.records(type="erasure")) == 1


def test_a_prune_goes_record_by_record_up_to_the_first_that_is_needed(project, ledger):
    def prune(before, *bundles):
        flags = ["--before", before, "--ledger", ledger.url("metamcp_retention"), "--exported", *bundles]
        pruned = json.loads(project.run("ledger", "prune", "--json", *flags).stdout)
        assert [record["seq"] for record in ledger.records()][:1] in ([pruned["first"]], [])
        return pruned["first"], pruned["keptBecause"]

    ledger.limit_writes(2)
    with gateway(project, "--allow-writes", "--approval-wait", "0") as served:
        assert [call(served.said), call(served.said)] == ["ok", "ok"]
        project.run("export-evidence", "--out", "1.json")
        assert prune("2000-01-01", "1.json") == (0, "too_recent")
        assert prune(ledger.records()[3]["timestamp"], "1.json")[1] == "too_recent"
        assert prune("3000-01-01", "1.json") == (5, "not_exported")
        assert ledger.records() == []

        assert [call(served.said, tool) for tool in ["read", "plain", "write"]] == ["ok", "approval_required", "ok"]
        project.run("export-evidence", "--after", "1.json", "--out", "2.json")
        assert prune("3000-01-01", "2.json") == (7, "open_request")
        project.run("erase", "--call", 7, "--yes", "--ledger", ledger.url("metamcp_retention"))
        assert prune("3000-01-01", "2.json") == (8, "tally_window")
        assert call(served.said, "write") == "ok"
    project.run("call", "a", "write", "--allow-writes", status=1)
    project.run("export-evidence", "--after", "2.json", "--out", "3.json")
    project.run("verify", "1.json", "2.json", "3.json")
    assert ledger.records(type="recovery") == []


def test_a_real_witness_cosigns_and_goes_on_after_a_copy_to_a_file(project, ledger):
    read(project, "first")
    project.shell(KEYGEN)
    witness = Witness(project, "one")
    with (project.root / "trust.txt").open("a") as trust:
        trust.write(f"witness one {witness.key} http://127.0.0.1:{witness.port}\nquorum one\n")
    with witness.serving():
        with ThreadPoolExecutor() as pool:
            assert all("Witnessed 3 records" in it.stdout for it in pool.map(lambda _: project.run(*CHECKPOINT), "ab"))
        project.run("export-evidence", "--witnessed", "--out", "b.json")
        project.run("receipt", 1, "--out", "r.json", "--with-content")
        project.shell("metamcp-verify b.json --trust trust.txt; metamcp-verify r.json --trust trust.txt")

        project.run("ledger", "copy", "--to", "copy.jsonl")
        project.run("receipt", 1, "--out", "again.json", "--with-content", "--ledger", "copy.jsonl")
        assert (project.root / "again.json").read_text() == (project.root / "r.json").read_text()
        read(project, "second", "--ledger", "copy.jsonl")
        assert "Witnessed 6 records" in project.run(*CHECKPOINT, "--ledger", "copy.jsonl").stdout
        ledger.sql("DELETE FROM metamcp_records WHERE seq = 2")
        assert "CONTRADICTS" in project.run(*CHECKPOINT, status=1).stderr


@pytest.mark.parametrize("sample", ["2.0.0", "approvals", "tallies", "witnessed"])
def test_a_stored_ledger_copies_there_and_back_byte_for_byte(project, ledger, sample):
    def bytes_of(folder):
        files = (file for file in sorted(folder.rglob("*")) if file.is_file())
        found = {str(file.relative_to(folder)): file.read_bytes() for file in files}
        found = {name: data for name, data in found.items() if name.startswith("ledger.jsonl") and "lock" not in name}
        segments = [found.pop(name) for name in list(found) if ".segments/" in name]
        return found | {"ledger.jsonl": b"".join(segments) + found["ledger.jsonl"]}

    project.run("ledger", "copy", "--ledger", STORED / sample / "ledger.jsonl", "--to", ledger.url("postgres"))
    project.run("ledger", "copy", "--to", "back/ledger.jsonl")
    assert bytes_of(project.root / "back") == bytes_of(STORED / sample)

    read(project, "next")
    project.run("export-evidence", "--after", STORED / sample / "bundle.json", "--out", "next.json")
    project.run("verify", STORED / sample / "bundle.json", "next.json")


def test_the_tables_of_version_1_still_open(project, server):
    url = server.url(server.new_database())
    project.shell(f"psql -q -v ON_ERROR_STOP=1 {url} -f {ROOT}/fixtures/database/version-1.sql")
    project.servers(a={"command": CHILD})
    project.run("call", "a", "read", "--ledger", url)
    bundle = STORED / "witnessed/bundle.json"
    project.run("export-evidence", "--after", bundle, "--out", "next.json", "--ledger", url)
    project.run("verify", bundle, "next.json")


def test_a_database_that_is_not_set_up_says_how(project, server):
    project.servers(a={"command": CHILD})
    name = server.new_database()
    assert "metamcp ledger init" in project.run("call", "a", "read", "--ledger", server.url(name), status=2).stderr
    assert "createdb" in project.run("log", "--ledger", server.url("missing"), status=2).stderr
    server.sql(name, "CREATE DATABASE latin ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    assert "UTF8" in project.run("ledger", "init", "--ledger", server.url("latin"), status=2).stderr
    for records in [0, 3]:
        assert (
            json.loads(project.run("ledger", "init", "--json", "--ledger", server.url(name)).stdout)["records"]
            == records
        )
        project.run("call", "a", "read", "--ledger", server.url(name))
    server.sql(name, "UPDATE metamcp_ledger SET version = 2")
    assert "a later one" in project.run("call", "a", "read", "--ledger", server.url(name), status=2).stderr


def test_a_commit_is_durable_even_where_the_database_says_otherwise(project, ledger):
    ledger.sql(f"""
        ALTER DATABASE {ledger.name} SET synchronous_commit = off;
        ALTER DATABASE {ledger.name} SET default_transaction_isolation = serializable;
        ALTER TABLE metamcp_records ADD setting text DEFAULT current_setting('synchronous_commit')""")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: read(project, "text"), range(16)))
    assert ledger.sql("SELECT DISTINCT setting FROM metamcp_records") == [("on",)]


def test_tls_checks_the_certificate_and_the_name_and_never_falls_back(project):
    def certificate(name, *flags):
        make = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}".split()
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([program("openssl"), *make, *files, *flags], cwd=server.folder, check=True)
        if USER:
            shutil.chown(server.folder / f"{name}.key", USER)
        return server.folder / f"{name}.pem"

    with postgres() as server:
        ledger = SharedLedger(project, server)
        authority, stranger = certificate("ca"), certificate("stranger")
        signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
        certificate("server", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
        own = certificate("metamcp_gateway", *signed)
        trusting = f"{ledger.url()}?sslmode=verify-full&sslrootcert={authority}"
        assert "does not support TLS" in project.run("log", "--ledger", trusting, status=2).stderr

        server.stop()
        server.start("ssl=on", "ssl_cert_file=../server.pem", "ssl_key_file=../server.key", "ssl_ca_file=../ca.pem")
        ledger.sql("ALTER TABLE metamcp_records ADD client int DEFAULT pg_backend_pid()")
        with gateway(project, "--ledger", f"{trusting}&sslcert={own}&sslkey={own.with_suffix('.key')}") as served:
            assert call(served.said) == "ok"
            sessions = "SELECT DISTINCT ssl, client_dn FROM pg_stat_ssl JOIN metamcp_records ON pid = client"
            assert ledger.sql(sessions) == [(True, "/CN=metamcp_gateway")]
        project.run("log", "--ledger", f"{ledger.url()}?sslmode=require", env={"SSL_CERT_FILE": str(authority)})
        for url in [
            trusting.replace(str(authority), str(stranger)),
            trusting.replace("127.0.0.1", "localhost"),
            f"{ledger.url()}?sslmode=require",
        ]:
            assert "sslrootcert=FILE" in project.run("log", "--ledger", url, status=2).stderr


def test_the_page_on_a_fleet_works_as_typed(project):
    with postgres() as server:
        server.sql("postgres", "DROP ROLE metamcp_gateway, metamcp_retention")
        server.sql("postgres", "CREATE DATABASE metamcp")
        project.servers(a={"command": CHILD})
        project.run("call", "a", "read")
        page = "".join(block for block in typed("fleet.md") if "--transport http" not in block)
        page = page.replace("owner@", "postgres@").replace("db.example.com", f"127.0.0.1:{server.port}")
        project.env |= {"GATEWAY_PASSWORD": "one-0123456789", "RETENTION_PASSWORD": "two-0123456789"}
        said = project.shell(page.replace("400 days ago", "tomorrow"))
        assert "Copied 3 records" in said and "Pruned 3 records" in said
