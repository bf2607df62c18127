"""The official servers in the sandboxes that `add` writes, and what policy, `doctor` and the evidence say of those."""

import json
import shutil

import pytest
import registries
from confined import CONFIG, web
from conftest import ROOT
from served import eventually


def config(space):
    return json.loads((space.root / CONFIG).read_text())["mcpServers"]


def install(space, entries):
    """Installs the servers in the user's home, and has their entries start them with no launcher."""
    home = space.base / "home"
    space.execute("npm", "install", "--no-audit", "--prefix", home / "js", entries["filesystem"]["args"][1])
    space.execute("uv", "venv", home / "py")
    space.execute("uv", "pip", "install", "--python", home / "py", *(entries[it]["args"][0] for it in ["git", "fetch"]))
    for name, entry in entries.items():
        folder, skipped = ("js/node_modules/.bin", 2) if name == "filesystem" else ("py/bin", 1)
        entry |= {"command": f"{home}/{folder}/mcp-server-{name}", "args": entry["args"][skipped:]}
        entry["sandbox"]["network"]["allowedDomains"] = []


@pytest.mark.parametrize("launched", [True, False], ids=["by npx and uvx", "installed"])
def test_the_official_servers_do_their_work_in_the_sandboxes_that_add_writes(space, launched):
    root = str(space.root)
    space.write(space.base / "home/.gitconfig", "[user]\nname = Ana\nemail = ana@example.com")
    space.write(space.base / "home/.config/git/ignore", ".env\ninnocent")
    space.write(".env", "TOKEN=not-for-the-agent")
    (space.root / "innocent").symlink_to(".env")
    with registries.npm() as npm, registries.pypi() as pypi, web(lambda _: b"a page") as site, web(str.encode) as other:
        space.write(space.base / "home/.npmrc", f"registry = http://{npm.address}/\r\n")
        space.write(space.base / "home/.config/uv/uv.toml", f'[[index]]\nurl = "http://{pypi.address}"\ndefault = true')
        space.execute("git", "init", "-q")
        space.execute("metamcp", "add", "filesystem", "git", "fetch")
        entries = config(space)
        for entry in entries.values():
            domains = entry["sandbox"]["network"]["allowedDomains"]
            domains[:] = [domain for domain in domains if domain.startswith("127.0.0.1:")]
        if not launched:
            install(space, entries)
        entries["fetch"]["args"].append("--allow-private-ips")
        entries["fetch"]["sandbox"]["network"]["allowedDomains"].append(site.address)
        space.servers(**entries)
        space.execute("git", "add", ".metamcp")
        space.execute("git", "commit", "-qm", "The config")

        with space.gateway("--allow-writes") as gateway:
            gateway.text("filesystem", "write_file", path=f"{root}/notes.md", content="one")
            gateway.text("filesystem", "move_file", source=f"{root}/notes.md", destination=f"{root}/moved.md")
            assert gateway.text("filesystem", "read_text_file", path=f"{root}/moved.md") == "one"
            assert "moved.md" in gateway.text("filesystem", "directory_tree", path=root)
            for path in [".env", "innocent", CONFIG]:
                assert "EACCES" in gateway.call("filesystem", "read_text_file", path=f"{root}/{path}")[1]
            for path in [".metamcp/policies/mine.cedar", CONFIG, ".git/hooks/pre-commit"]:
                assert not gateway.call("filesystem", "write_file", path=f"{root}/{path}", content="")[0]

            assert "deleted" not in gateway.text("git", "git_status", repo_path=root)
            gateway.text("git", "git_add", repo_path=root, files=["."])
            gateway.text("git", "git_commit", repo_path=root, message="Notes")
            gateway.text("git", "git_create_branch", repo_path=root, branch_name="next")
            gateway.text("git", "git_checkout", repo_path=root, branch_name="next")

            assert "a page" in gateway.text("fetch", "fetch", url=f"http://{site.address}/page")
            worked, said = gateway.call("fetch", "fetch", url=f"http://{other.address}/page")
            assert not worked and f"refused a connection to {other.address}" in said and other.seen == []
    assert space.execute("git", "show", "--format=%an %s", "--name-status").split() == ["Ana", "Notes", "A", "moved.md"]
    assert all(
        "sandboxDigest" in record for record in space.ledger() if record.get("childTool") and "request" in record
    )


def test_add_confines_each_local_server_or_says_why_not(space):
    offers = json.loads(space.execute("metamcp", "add", "--list", "--json"))["servers"]
    names = [offer["name"] for offer in offers if not offer["hosted"]]
    added = json.loads(space.execute("metamcp", "add", "--json", *names))["servers"]
    unconfined = [server["name"] for server in added if server.get("unconfined")]
    assert unconfined == ["chrome-devtools", "playwright", "kubernetes", "dbhub", "mongodb"]
    assert [name for name, entry in config(space).items() if not entry.get("sandboxEnabled")] == unconfined

    [note] = [server["note"] for server in added if server["name"] == "filesystem"]
    assert note.endswith("put this in `denyWrite` once it does: `${workspaceFolder}/.git`.")
    assert "Narrow" not in space.execute("metamcp", "add", "filesystem")

    space.env |= {name: "https://grafana.test" for server in added for name in server["variables"]}
    findings = json.loads(space.execute("metamcp", "doctor", "--json"))["findings"]
    *built, machine, others = [finding for finding in findings if finding["check"] == "sandbox"]
    assert [finding["level"] for finding in built] == ["ok"] * (len(names) - len(unconfined))
    assert machine["message"] == "this machine can build a sandbox"
    assert all(f"`{name}`" in others["message"] for name in unconfined)
    assert sorted(path.name for path in space.root.rglob("*")) == [".gitignore", ".metamcp", "mcp.json"]


def test_add_writes_no_sandbox_that_could_not_start(space):
    space.write(".mcp.json", {"mcpServers": {}})
    said = space.execute("metamcp", "add", "filesystem", "time")
    assert "sandbox  none" in said and "init --adopt" in said and "That folder holds the gateway's config" in said
    space.write(".npmrc", "registry=https://ana:a-long-password@npm.test/")
    assert "set NPM_CONFIG_REGISTRY" in space.execute("metamcp", "add", "sequential-thinking")
    space.write(".git", "gitdir: ../elsewhere")
    assert "as in a git worktree" in space.execute("metamcp", "add", "git")
    assert "--no-sandbox was given" in space.execute("metamcp", "add", "fetch", "--no-sandbox")
    entries = json.loads((space.root / ".mcp.json").read_text())["mcpServers"]
    assert [name for name, entry in entries.items() if "sandbox" in entry] == ["time"]


def test_policy_demands_a_sandbox_and_the_evidence_shows_which_calls_had_one(space):
    shutil.copytree(ROOT / "policies/examples/require-sandbox", space.root / ".metamcp/policies")
    space.servers(a=space.probe(), loose=space.probe(allowWrite=["."], allowedDomains=["a.test"]), b=space.probe(False))
    with space.gateway("--log-level", "info") as gateway:
        assert gateway.value("1") == 1
        assert "`not-both` forbids" in gateway.failure("1", "loose")
        assert "`needs-sandbox` forbids" in gateway.failure("1", "b")
        space.servers(a=space.probe(False))
        eventually("the config is read again", lambda: "reloaded" in gateway.log())
        assert "`needs-sandbox` forbids" in gateway.failure("1")
    rows = [json.loads(line) for line in space.execute("metamcp", "log", "--json").splitlines()]
    digests = [row.get("sandboxDigest") for row in rows]
    assert [bool(digest) for digest in digests] == [True, True, False, False] and digests[0] != digests[1]

    space.servers(a=space.probe())
    assert digests[0] in space.execute("metamcp", "doctor")
    space.execute("metamcp", "export-evidence", "--out", "bundle.json")
    assert json.loads(space.execute("metamcp", "verify", "bundle.json", "--json"))["replayed"] == 4
    space.execute("metamcp", "report", "bundle.json", "--out", "report.html")
    page = (space.root / "report.html").read_text()
    assert "1 of 1 allowed call ran in a sandbox" in page and f"no network and no writes, profile {digests[0]}" in page


def test_where_namespaces_are_refused_the_server_never_runs(space):
    """The gateway itself runs in a sandbox here, in which no other can be made."""
    space.servers(a=space.probe(allowWrite=["."]))
    inside = ["bwrap", "--unshare-user", "--disable-userns", "--dev-bind", "/", "/", "metamcp"]
    said = space.execute(*inside, "call", "a", "run", json.dumps({"line": "open('ran', 'w')"}), status=2)
    assert "runs only in its sandbox" in said and "user namespaces" in said
    assert not (space.root / "ran").exists()
    assert "the sandbox could not be built" in space.execute(*inside, "doctor", status=1)
    assert '"state":"unavailable"' in space.execute(*inside, "discover", "--json")
    assert "sandbox  none" in space.execute(*inside, "add", "time")
    assert "sandbox" not in config(space)["time"]
