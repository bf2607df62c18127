"""What the tests of a ledger in PostgreSQL share."""

import http.client
import json
import subprocess
from urllib.parse import urlsplit

from conftest import CHILD, program
from served import PATIENCE

POLICY = """permit (principal, action, resource) when { resource != Tool::"a/plain" };
permit (principal, action, resource) when { context has approval };"""
BUDGET = (
    'forbid (principal, action, resource) when { resource == Tool::"a/write" && context.history.writes.after > LIMIT };'
)
TALLIES = """writes = { when = 'resource.name == "write"', window = "1h", per = "all" }"""


class SharedLedger:
    """A new database with the tables and the grants, which `project` uses as a gateway's role.

    The server `a` lets anyone `read` and `write`. Its tool `plain` needs an approval, which the key `ana` can give.
    """

    def __init__(self, project, server):
        self.project = project
        self.server = server
        self.name = server.new_database()
        self.sql(project.run("ledger", "init", "--ledger", self.url("postgres")).stdout)
        project.env["METAMCP_LEDGER"] = self.url()
        project.servers(a={"command": CHILD, "args": [str(project.root / "a")]})
        subprocess.run(
            [program("ssh-keygen"), "-q", "-t", "ed25519", "-f", "ana", "-N", ""], cwd=project.root, check=True
        )
        key = (project.root / "ana.pub").read_text()
        project.write(".metamcp/policies/approvers.json", {"ana": {"groups": [], "keys": [key]}})
        project.write(".metamcp/policies/p.cedar", POLICY)

    def limit_writes(self, limit):
        self.project.write(".metamcp/policies/tallies.toml", TALLIES)
        self.project.write(".metamcp/policies/budget.cedar", BUDGET.replace("LIMIT", str(limit)))

    def url(self, role="metamcp_gateway", port=None):
        return self.server.url(self.name, role, port)

    def sql(self, statement, role="postgres"):
        return self.server.sql(self.name, statement, role)

    def records(self, **wanted):
        rows = self.sql("SELECT record FROM metamcp_records ORDER BY seq")
        return [record for (text,) in rows if wanted.items() <= (record := json.loads(text)).items()]

    def calls(self):
        """The `params` of each call that any child of `a` has been sent."""
        journal = self.project.root / "a.journal"
        lines = journal.read_text().split("\n")[:-1] if journal.exists() else []
        return [message["params"] for message in map(json.loads, lines) if message.get("method") == "tools/call"]


def request(url, method="GET", path=None, body=None, context=None):
    parts = urlsplit(url)
    options = {"timeout": PATIENCE} | ({"context": context} if context else {})
    connection = (http.client.HTTPSConnection if context else http.client.HTTPConnection)(parts.netloc, **options)
    try:
        connection.request(method, path or parts.path, body, {"content-type": "application/json"})
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def health(url):
    return request(url, path="/healthz")[0]


def call(url, tool="read", args=None, context=None):
    return use(url, "mcp_call", {"server": "a", "tool": tool, "args": args or {}}, context)


def use(url, name, arguments, context=None):
    """Uses one of the three tools, once. It gives `ok`, a refusal's code, or `lost` if no gateway answered."""
    params = {"name": name, "arguments": arguments}
    message = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    status, body = request(url, "POST", body=message, context=context)
    if status != 200:
        return "lost"
    result = json.loads(body)["result"]
    return result["structuredContent"]["error"]["code"] if result.get("isError") else "ok"
