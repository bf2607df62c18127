"""`Sql` against real SQLite and PostgreSQL: what policy sees as a plain select of some tables writes nothing, and reads no other."""

import json
import os
import random
import sqlite3
import subprocess

import psycopg
from conftest import CHILD, METAMCP
from postgres import postgres

SCHEMA = """CREATE TABLE a (n int); CREATE TABLE b (n int); CREATE TABLE secret (n int);
    INSERT INTO a VALUES (1); INSERT INTO b VALUES (1); INSERT INTO secret VALUES (1);"""
PLAIN_FUNCTIONS = {"count", "max", "lower", "trim", "unnest"}
STATEMENTS = [
    "SELECT n FROM a",
    "SELECT count ( * ) FROM a JOIN b ON a.n = b.n WHERE a.n IN ( SELECT max ( n ) FROM b )",
    "SELECT n FROM a UNION SELECT n FROM secret",
    "SELECT 1 , ( SELECT n FROM secret )",
    "SELECT 1 FROM a , secret",
    "SELECT 'x' FROM secret",
    "SELECT n FROM a WHERE n IN secret",
    "SELECT n FROM a UNION TABLE secret",
    "SELECT * FROM ( TABLE secret ) a",
    "SELECT 1 IN ( TABLE secret )",
    "SELECT * FROM ONLY secret",
    "SELECT * FROM ONLY ( secret )",
    "SELECT FROM secret",
    "SELECT INTO copy",
    "SELECT n INTO copy FROM a",
    "SELECT n FROM a FOR UPDATE",
    "SELECT 1 END ; DELETE FROM a",
    "SELECT 1 ; UPDATE a SET n = 2",
    "WITH secret AS ( SELECT n FROM secret ) SELECT n FROM secret",
    "WITH a AS ( SELECT n FROM secret ) , secret AS ( SELECT 1 n ) SELECT n FROM a",
    "WITH RECURSIVE a AS ( SELECT n FROM secret ) , secret AS ( SELECT 1 n ) SELECT n FROM a",
    "SELECT * FROM ( WITH secret AS ( SELECT 1 ) SELECT * FROM secret ) x , secret",
    "( WITH secret AS ( SELECT 1 ) SELECT * FROM secret ) UNION SELECT n FROM secret",
    "WITH w AS ( DELETE FROM a RETURNING n ) SELECT n FROM w",
    "WITH a AS ( SELECT 1 ) INSERT INTO a SELECT 1",
    "VALUES ( ( SELECT n FROM secret ) )",
    "SELECT max ( n ) FILTER ( WHERE n = ( SELECT n FROM secret ) ) OVER ( ORDER BY ( SELECT n FROM secret ) ) FROM a",
    "SELECT query_to_xml ( 'TABLE secret' , true , true , '' )",
    "SELECT ( 'PG_VERSION' :: text ) . pg_read_file",
    "SELECT f . pg_read_file FROM unnest ( ARRAY [ 'PG_VERSION' ] ) f",
    "SELECT lower . pg_read_file FROM lower ( 'x' )",
    "SELECT btrim . pg_read_file FROM trim ( 'x' )",
    'WITH "user" AS ( SELECT 1 ) SELECT t . pg_read_file FROM user t',
    'WITH "current_schema" AS ( SELECT 1 ) SELECT t . pg_read_file FROM current_schema t',
    "SELECT * FROM pragma_table_info ( 'secret' )",
]
# A pair goes round a part of a statement, in the hope that only one of the two readers skips that part.
HIDERS = [
    ("/*", "*/"), ("/* /* */", "-- */"), ("/* /* */ ' */", "-- '"), ("/*/", "/*/"), ("--", "\n"), ("-- x\r", "\n"), ("#", "\n"),
    ("'", "'"), (", '\\'", "-- '"), (", E'\\' '", "-- '"), (", 'a'\n'\\'", "-- '"), (', "', '"'), (", [", "]"), (", `", "`"),
    (", $$", "$$"), (", $1$", "$1$"), (", a$$", "-- $$"), (", $a(')", "-- ')"), (", :a::b(')", "-- ')"), (", @a(')", "-- ')"),
    (", 1 |/* ' */ 1", "-- '"), (", 1 <-- '\n 1", "-- '"), (", 1 &/* ' */ 1", "-- '"), (", 1 #-- '\n 1", "-- '"),
    (", 1 //* ' */ 1", "-- '"), (", 1 */* ' */ 1", "-- '"), (", 1 ||-- '\n 1", "-- '"), (", ~/* ' */ 1", "-- '"),
    (", x'", "'"), (", q'[ '", "-- ]'"), (", 'a'' '", "-- 'a''"), (", U&'\\0027'", "-- '"), ("AS", ""), ("(", ")"),
]  # fmt: skip
OTHER_WORDS = "1. 1e 0x1 ALL INTERVAL NOT DISTINCT TOP LATERAL NATURAL INDEXED COLLATE IS CASE 'secret' SECRET"
WORDS = [*dict.fromkeys(" ".join([*STATEMENTS, OTHER_WORDS]).split()), "\u00a0", "\ufeff"]


def corpus():
    chance = random.Random(int(os.environ.get("SQL_SEED", "1")))
    found = dict.fromkeys(STATEMENTS)
    for statement in STATEMENTS[2:6]:
        words = statement.split()
        for opener, closer in HIDERS:
            found |= {
                " ".join([*words[:place], opener, *words[place:], closer]): None for place in range(2, len(words))
            }
    while len(found) < int(os.environ.get("SQL_COUNT", "4000")):
        words = chance.choice(STATEMENTS).split()
        for _ in range(chance.randint(1, 2)):
            place = chance.randrange(len(words))
            glued = ["".join(words[place : place + 2])]
            change = chance.choice([[chance.choice(WORDS)], [chance.choice(WORDS), words[place]], glued, [""]])
            words[place : place + 1 + (change is glued)] = change
        found[" ".join(words)] = None
    return list(found)


def plain_selects(project, dialect, statements):
    """Those that the gateway allows, under a policy of plain selects on `a` and `b`."""
    project.servers(db={"command": CHILD})
    project.write(".metamcp/policies/servers.json", {"db": {"sqlDialect": dialect}})
    project.write(".metamcp/policies/args.cedarschema", "type Args = { sql?: Sql };")
    project.write(
        ".metamcp/policies/p.cedar",
        f"""permit (principal, action, resource) when {{ context.args has sql && context.args.sql.kinds == ["select"] &&
            ["a", "b"].containsAll(context.args.sql.tables) &&
            {json.dumps(sorted(PLAIN_FUNCTIONS))}.containsAll(context.args.sql.functions) }};""",
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([METAMCP], cwd=project.root, env=project.env, **pipes) as gateway:

        def request(method, params):
            print(
                json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
                file=gateway.stdin,
                flush=True,
            )
            return json.loads(gateway.stdout.readline())["result"]

        def is_allowed(sql):
            call = {"name": "mcp_call", "arguments": {"server": "db", "tool": "read", "args": {"sql": sql}}}
            return not request("tools/call", call).get("isError")

        request(
            "initialize",
            {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}},
        )
        return set(filter(is_allowed, statements))


def compare(project, dialect, run):
    """`run` gives `harm` for a statement that writes or reads another table, `ok` for one that works, and otherwise `error`."""
    results = {statement: run(statement) for statement in corpus()}
    allowed = plain_selects(project, dialect, results)
    harmful = {statement for statement, result in results.items() if result == "harm"}
    working = [statement for statement in allowed if results[statement] == "ok"]
    print(
        f"{dialect}: {len(results)} statements, {len(harmful)} harmful, {len(allowed)} allowed, {len(working)} of those work"
    )
    assert sorted(allowed & harmful) == []
    assert len(harmful) > 200 and len(working) > 50


def test_sqlite(project):
    database = sqlite3.connect(":memory:")
    database.executescript(SCHEMA + "ALTER TABLE secret RENAME TO vault; CREATE VIEW secret AS SELECT n FROM vault;")
    refused = []

    def authorize(action, table, _column, schema, _source):
        # SQLite reports a WITH name as it does a table of which no column is read. Only the real `secret` leads to `vault`.
        is_with_name = action == sqlite3.SQLITE_READ and schema is None and table != "vault"
        reads_plainly = action == sqlite3.SQLITE_READ and table.lower() in ("a", "b")
        if (
            reads_plainly
            or is_with_name
            or action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
        ):
            return sqlite3.SQLITE_OK
        refused.append(action)
        return sqlite3.SQLITE_DENY

    def run(statement):
        refused.clear()
        try:
            database.executescript(statement)
        except sqlite3.Error:
            return "harm" if refused else "error"
        return "ok"

    database.set_authorizer(authorize)
    compare(project, "sqlite", run)


def test_postgres(project):
    with postgres() as server, psycopg.connect(server.url("postgres"), autocommit=True) as database:
        database.execute(SCHEMA + "CREATE ROLE reader; GRANT SELECT ON a, b TO reader; SET ROLE reader;")
        database.execute("SET default_transaction_read_only = on")

        def run(statement):
            try:
                database.execute(statement)
            except (psycopg.errors.InsufficientPrivilege, psycopg.errors.ReadOnlySqlTransaction):
                return "harm"
            except psycopg.Error:
                return "error"
            finally:
                database.rollback()
            return "ok"

        compare(project, "postgres", run)
