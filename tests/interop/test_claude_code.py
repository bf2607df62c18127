"""Claude Code itself, set up by `metamcp init`, with a scripted model and the official filesystem server."""

import json
import re
import subprocess

import pytest
from conftest import HERE, program
from scripted_model import scripted, texts
from served import PATIENCE, free_port
from test_python_client import decide_again_with_stock_cedar

CLAUDE = HERE / "claude" / "node_modules" / ".bin" / "claude"
# Claude Code puts this before the name of each tool of the server `metamcp`.
PREFIX = "mcp__metamcp__"
POLICY = """@id("drafts")
@reason("Files may be written only in {drafts}")
permit (principal, action, resource == Tool::"fs/write_file")
when {{ context.args has path && context.args.path like "{drafts}/*" && context has confirmed }};"""
# The hook stands in for the user. It keeps each question, with the files that there were when it was asked.
HOOK = """jq -c --arg drafts "$(ls work/drafts)" '. + {drafts: $drafts}' >> questions.jsonl && cat answer.json"""


@pytest.fixture
def drafts(project):
    """The one folder in which the policy lets a confirmed call write."""
    drafts = project.root / "work" / "drafts"
    drafts.mkdir(parents=True)
    project.servers(fs={"command": program("mcp-server-filesystem"), "args": [str(drafts.parent)]})
    project.run("init", "--client", "claude-code", "--project", "--adopt", "--allow-writes", "--yes")
    project.write(".metamcp/policies/args.cedarschema", "type Args = { path?: Path };")
    project.write(".metamcp/policies/drafts.cedar", POLICY.format(drafts=drafts))
    project.run("refresh", "--all")
    return drafts


def user_answers(project, action):
    project.write("answer.json", {"hookSpecificOutput": {"hookEventName": "Elicitation", "action": action}})
    hooks = [{"matcher": "metamcp", "hooks": [{"type": "command", "command": HOOK}]}]
    project.write("home/.claude/settings.json", {"hooks": {"Elicitation": hooks}})


def save_a_note(folder):
    """The model's part. It learns the server and the tool from the search, and the other folder from the denial."""
    found = yield PREFIX + "mcp_discover", {"query": "write a new file"}
    best = json.loads(found.text)["tools"][0]

    def write_in(folder):
        args = {"path": f"{folder}/note.txt", "content": "Hello"}
        return PREFIX + "mcp_call", {"server": best["server"], "tool": best["tool"], "args": args}

    result = yield write_in(folder)
    if permitted := re.search(r"With other arguments.* only in (.+?)\)", result.text):
        result = yield write_in(permitted[1])
    return "It is not saved." if result.is_error else "It is saved."


def claude(project, script):
    """Runs Claude Code headless, and gives the model and what was printed for the user."""
    # Nothing listens there, so a request for any host but the model's fails.
    proxy = f"http://127.0.0.1:{free_port()}"
    (project.root / "tmp").mkdir()
    with scripted(script) as model:
        env = project.env | {
            "TMPDIR": str(project.root / "tmp"),
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": "unused",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "HTTP_PROXY": proxy,
            "HTTPS_PROXY": proxy,
            "NO_PROXY": "127.0.0.1",
            # Another base URL turns the tool search off, and the entry's `alwaysLoad` matters only when it is on.
            "ENABLE_TOOL_SEARCH": "true",
        }
        ran = subprocess.run(
            [CLAUDE, "-p", "Save a note.", "--permission-mode", "manual", "--allowedTools", "mcp__metamcp"],
            cwd=project.root,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return model, ran.stdout.strip()


def calls(project):
    """The ledger's records of `mcp_call`, and what each of them comes to."""
    records = [record for record in project.ledger() if record.get("tool") == "mcp_call"]
    return records, [record.get("code") or record.get("decision") or record["status"] for record in records]


def test_it_searches_recovers_from_a_denial_and_writes_once_the_user_says_yes(project, drafts):
    user_answers(project, "accept")
    model, said = claude(project, save_a_note(drafts.parent))

    first, surface = model.requests[0], json.loads(project.run("tools", "--json").stdout)
    shown = {tool["name"]: tool for tool in first["tools"] if not tool.get("defer_loading")}
    assert "ToolSearch" in shown
    assert {name: (tool["description"], tool["input_schema"]) for name, tool in shown.items() if "mcp__" in name} == {
        PREFIX + tool["name"]: (tool["description"], tool["inputSchema"]) for tool in surface["tools"]
    }
    assert any(surface["instructions"] in text for message in first["messages"] for text in texts(message["content"]))
    assert "write_file" not in json.dumps(first)

    _, denial, written = model.results
    assert denial.is_error and denial.text.startswith("denied: ")
    assert f"`drafts` (Files may be written only in {drafts})" in denial.text
    assert f"Successfully wrote to {drafts}/note.txt" in written.text and said == "It is saved."
    assert (drafts / "note.txt").read_text() == "Hello" and not (drafts.parent / "note.txt").exists()

    [question] = project.ledger("questions.jsonl")
    assert question["drafts"] == ""
    assert (question["mcp_server_name"], question["mode"]) == ("metamcp", "form")
    assert question["requested_schema"] == {"type": "object", "properties": {}}
    for part in ["`write_file` of the server `fs`", f'"path": "{drafts}/note.txt"', '"content": "Hello"', "`drafts`"]:
        assert part in question["message"]

    records, story = calls(project)
    assert story == ["denied", "approval_required", "allow", "ok"]
    denied, held, allowed, _ = records
    assert denied["error"] in denial.text
    assert allowed["confirms"] == held["seq"] and allowed["client"].startswith("claude-code/")
    assert decide_again_with_stock_cedar(project.ledger()) == ["deny", "deny", "allow"]
    assert project.verified()["approvals"]["confirmed"] == 1


def refused(project, drafts):
    """Requires that a permitted write is held and then refused, and that the model is told so."""
    model, said = claude(project, save_a_note(drafts))
    _, refusal = model.results
    assert refusal.is_error and refusal.text.startswith("approval_refused: ") and said == "It is not saved."
    assert not list(drafts.iterdir())
    assert calls(project)[1] == ["approval_required", "approval_refused"]
    assert project.verified()["approvals"]["confirmed"] == 0


def test_nothing_is_written_if_the_user_declines(project, drafts):
    user_answers(project, "decline")
    refused(project, drafts)
    [question] = project.ledger("questions.jsonl")
    assert f"{drafts}/note.txt" in question["message"]


def test_nothing_is_written_if_there_is_nobody_to_ask(project, drafts):
    refused(project, drafts)
