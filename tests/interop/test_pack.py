"""The coding agent's pack, on the official filesystem, git and fetch servers."""

import asyncio
import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from conftest import METAMCP, program
from mcp import Client, StdioServerParameters, types
from test_python_client import decide_again_with_stock_cedar


def test_the_pack_lets_an_agent_work_and_stops_what_it_says(project):
    root = str(project.root)
    project.servers(
        filesystem={"command": program("mcp-server-filesystem"), "args": [root]},
        git={"command": program("mcp-server-git"), "args": ["--repository", root]},
        fetch={"command": program("mcp-server-fetch"), "args": ["--ignore-robots-txt", "--allow-private-ips"]},
    )
    project.write(".env", "KEY=hunter2")
    project.write("site/page.txt", "The manual")
    project.shell(
        "git init -q . && git config user.name a && git config user.email a@a.test && git commit -qm a --allow-empty"
    )
    project.run("policy", "init", "--pack", "coding-agent")
    project.run("refresh", "--all")
    project.run("policy", "check", "--strict")
    project.run("policy", "test", "--strict")

    site = ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=project.root / "site")
    )
    threading.Thread(target=site.serve_forever, daemon=True).start()
    page = {"url": f"http://127.0.0.1:{site.server_port}/page.txt", "raw": True}
    project.write(
        ".metamcp/policies/own-site.cedar",
        f"""permit (principal, action, resource == Tool::"fetch/fetch")
            when {{ context.args has url && context.args.url.host == "127.0.0.1" && context.args.url.port == {site.server_port} }};""",
    )
    steps = [
        ("fetch/fetch", page, "ran"),
        ("fetch/fetch", {"url": "https://127.0.0.1/"}, "denied"),
        ("filesystem/write_file", {"path": "a.rs", "content": "fn a() {}"}, "ran"),
        ("filesystem/read_text_file", {"path": f"{root}/a.rs"}, "ran"),
        ("fetch/fetch", page, "asked"),
        ("filesystem/read_text_file", {"path": ".env"}, "denied"),
        ("filesystem/read_text_file", {"path": ".env/"}, "denied"),
        ("filesystem/read_text_file", {"path": ".env/."}, "denied"),
        ("filesystem/read_multiple_files", {"paths": ["a.rs", ".env"]}, "denied"),
        ("filesystem/read_multiple_files", {"paths": ["a.rs"]}, "asked"),
        ("filesystem/move_file", {"source": ".env", "destination": "notes"}, "denied"),
        ("filesystem/move_file", {"source": "a.rs", "destination": "b.rs"}, "asked"),
        ("filesystem/write_file", {"path": ".mcp.json", "content": "{}"}, "denied"),
        ("filesystem/write_file", {"path": ".metamcp/policies/all.cedar", "content": ""}, "denied"),
        ("filesystem/write_file", {"path": ".github/workflows/ci.yml", "content": ""}, "denied"),
        ("git/git_add", {"repo_path": root, "files": [".env"]}, "denied"),
        ("git/git_add", {"repo_path": root, "files": ["b.rs"]}, "ran"),
        ("git/git_commit", {"repo_path": root, "message": "Add b"}, "ran"),
        ("git/git_log", {"repo_path": root}, "ran"),
    ]
    questions = []

    async def ask(_context, params):
        questions.append(params.message)
        return types.ElicitResult(action="accept")

    async def session():
        server = StdioServerParameters(command=METAMCP, args=["--allow-writes"], cwd=project.root, env=project.env)
        async with Client(server, elicitation_callback=ask) as client:
            for name, args, expected in steps:
                questions.clear()
                server, tool = name.split("/")
                result = await client.call_tool("mcp_call", {"server": server, "tool": tool, "args": args})
                code = result.is_error and (result.structured_content or {}).get("error", {}).get("code", "failed")
                assert (code or ("asked" if questions else "ran")) == expected, (name, args, result)
                assert "hunter2" not in str(result)

    asyncio.run(session())
    site.shutdown()
    assert project.verified()["history"]["unchecked"] == 0
    assert len(decide_again_with_stock_cedar(project.ledger())) == len(steps) + 3
