"""The official TypeScript clients, and a real browser, against the gateway over HTTP."""

import json
import os
import subprocess
import sys

import pytest
from conftest import CHILD, HERE, program
from served import PATIENCE, eventually, gateway, running

PAGE = """<script>
const [url, token] = decodeURIComponent(location.hash.slice(1)).split(" ");
const params = {protocolVersion: "2025-11-25", capabilities: {}, clientInfo: {name: "page", version: "1"}};
const post = (token) => fetch(url, {
  method: "POST",
  headers: {"Authorization": `Bearer ${token}`, "Content-Type": "application/json", "Mcp-Method": "initialize"},
  body: JSON.stringify({jsonrpc: "2.0", id: 1, method: "initialize", params}),
});
Promise.all([post("wrong"), post(token)])
  .then(async ([refused, served]) => [
    refused.headers.get("WWW-Authenticate").split(" ")[0],
    served.headers.has("Mcp-Session-Id"),
    (await served.json()).result.serverInfo.name,
  ])
  .catch((error) => error.name)
  .then((seen) => { document.title = seen; });
</script>"""


@pytest.mark.parametrize("era", ["sdk", "2026-07-28"])
def test_a_typescript_client_gets_progress_and_can_cancel(project, era):
    project.servers(a={"command": CHILD, "timeoutMs": 600_000})
    with (
        gateway(project) as server,
        running([program("node"), HERE / "http_client.js", server.said, era], "saw ") as client,
    ):
        assert json.loads(client.said) == {
            "tools": ["mcp_discover", "mcp_call", "mcp_run"],
            "stopped": True,
            "progress": ["one", "two"],
            "text": "done",
        }
        eventually(
            "both outcomes are recorded",
            lambda: sorted(record["status"] for record in project.ledger() if "status" in record) == ["ok", "unknown"],
        )
    assert {record["client"] for record in project.ledger() if "client" in record} == {f"typescript/{era}"}


@pytest.mark.parametrize(("allowed", "title"), [(True, "Bearer,true,metamcp"), (False, "TypeError")])
def test_a_page_can_call_only_from_an_allowed_origin(project, allowed, title):
    token, site = "0123456789abcdef-shared", project.write("site/index.html", PAGE).parent
    with running([sys.executable, "-u", "-m", "http.server", "--bind", "127.0.0.1", "0"], "(", cwd=site) as pages:
        origin = pages.said.split("/)")[0]
        flags = ["--allow-origin", origin if allowed else "https://app.test"]
        with gateway(project, *flags, METAMCP_HTTP_BEARER_TOKEN=token) as server:
            browser = [
                program("chromium"),
                "--headless",
                "--disable-background-networking",
                "--no-proxy-server",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                f"--user-data-dir={project.root / 'profile'}",
                *(["--no-sandbox"] if os.geteuid() == 0 else []),
                "--virtual-time-budget=60000",
                "--dump-dom",
                f"{origin}/#{server.said}%20{token}",
            ]
            page = subprocess.run(browser, capture_output=True, text=True, timeout=PATIENCE, check=True).stdout
    assert f"<title>{title}</title>" in page
