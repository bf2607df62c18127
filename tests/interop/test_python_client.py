"""The official Python client reaches the official servers through the gateway."""

import asyncio
import json
import subprocess

import cedarpy
import pytest
from conftest import METAMCP, ROOT, program
from mcp import Client, StdioServerParameters

EXAMPLES = ["--methods", str(ROOT / "docs/examples/methods"), "--policies", str(ROOT / "docs/examples/policies")]


@pytest.fixture
def work(project):
    """A git checkout that the filesystem and git servers serve."""
    work = project.root / "work"
    project.write("work/package.json", {"name": "demo", "version": "1.0.0", "main": "index.js"})
    project.write("work/index.js", "one\n")
    project.write("work/notes/public.md", "for everyone")
    for words in ["init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm first", "tag v1.0.0"]:
        subprocess.run(["git", *words.split()], cwd=work, check=True)
    project.servers(
        fs={"command": program("mcp-server-filesystem"), "args": [str(work)]},
        everything={"command": program("mcp-server-everything")},
        git={"command": program("mcp-server-git")},
    )
    return work


def use(project, flags, *calls, mode="auto"):
    """The results of `calls`, each a tool's name and its arguments, from a new gateway."""

    async def session():
        gateway = StdioServerParameters(command=METAMCP, args=flags, cwd=project.root, env=project.env)
        async with Client(gateway, mode=mode) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["mcp_discover", "mcp_call", "mcp_run"]
            assert (client.protocol_version == "2026-07-28") == (mode == "auto")
            return [await client.call_tool(*call) for call in calls]

    return asyncio.run(session())


def call(server, tool, **args):
    return "mcp_call", {"server": server, "tool": tool, "args": args}


def run(method, **given):
    return "mcp_run", {"method": method, "input": given}


def refusal(result):
    assert result.is_error
    return result.structured_content["error"]["code"]


def decide_again_with_stock_cedar(ledger):
    """The recorded decisions, each of which stock Cedar has reached from the `.cedar` sources alone."""
    sources = {record["digest"]: record["sources"] for record in ledger if record["type"] == "policy"}
    decided = []
    for record in (record for record in ledger if "request" in record):
        policies = "\n".join(text for name, text in sources[record["policy"]].items() if name.endswith(".cedar"))
        request = dict(record["request"])
        entities = json.dumps(request.pop("entities"))
        answer = cedarpy.is_authorized(request, policies, entities)
        assert not answer.diagnostics.errors
        assert ("allow" if answer.allowed else "deny") == record["decision"]
        decided.append(record["decision"])
    return decided


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_reads_work_and_a_write_needs_the_flag(project, work, mode):
    write = call("fs", "write_file", path=str(work / "new.txt"), content="written")
    found, read, log, image, denied = use(
        project,
        [],
        ("mcp_discover", {"server": "fs", "refresh": True, "query": "read a text file"}),
        call("fs", "read_text_file", path=str(work / "index.js")),
        call("git", "git_log", repo_path=str(work)),
        call("everything", "get-tiny-image"),
        write,
        mode=mode,
    )
    assert "read_text_file" in [tool["tool"] for tool in found.structured_content["tools"]]
    assert read.content[0].text == "one\n"
    assert "first" in log.content[0].text
    assert "image" in [block.type for block in image.content]
    assert refusal(denied) == "denied"
    assert not (work / "new.txt").exists()

    use(project, ["--allow-writes"], write, mode=mode)
    assert (work / "new.txt").read_text() == "written"
    assert project.verified()["replayed"] == 5
    assert decide_again_with_stock_cedar(project.ledger()) == ["allow"] * 3 + ["deny", "allow"]


def test_a_policy_confines_reads_to_one_folder(project, work):
    project.write(".metamcp/policies/args.cedarschema", "type Args = { path?: Path };")
    project.write(
        ".metamcp/policies/notes.cedar",
        f"""permit (principal, action == Action::"call", resource in Server::"fs")
        when {{ resource.effect == "read" && context.args has path && context.args.path like "{work}/notes/*" }};""",
    )
    inside, outside, climbing, decoy = use(
        project,
        [],
        call("fs", "read_text_file", path=f"{work}/notes/public.md"),
        call("fs", "read_text_file", path=f"{work}/index.js"),
        call("fs", "read_text_file", path=f"{work}/notes/../index.js"),
        call("fs", "read_multiple_files", path=f"{work}/notes/public.md", paths=[f"{work}/index.js"]),
    )
    assert inside.content[0].text == "for everyone"
    assert [refusal(outside), refusal(climbing), refusal(decoy)] == ["denied"] + ["invalid_arguments"] * 2
    project.run("export-evidence")
    project.run("export-evidence", "--verify", "--policies", ".metamcp/policies")
    assert decide_again_with_stock_cedar(project.ledger()) == ["allow", "deny"]


def test_the_worked_read_method(project, work):
    project.write("work/index.js", "two\n")
    [survey] = use(project, EXAMPLES, run("release.survey", repo=str(work)))
    output = survey.structured_content["output"]
    assert [output["name"], output["version"], output["entryPoint"]] == ["demo", "1.0.0", str(work / "index.js")]
    assert "+two" in output["unreleased"]["content"][0]["text"]

    subprocess.run(["git", "tag", "-d", "v1.0.0"], cwd=work, check=True)
    [untagged] = use(project, EXAMPLES, run("release.survey", repo=str(work)))
    assert untagged.structured_content["status"] == "completed_with_gaps"
    assert untagged.structured_content["output"]["unreleased"]["gap"]["reason"] == "tool_error"


def test_the_worked_write_method_is_the_only_way_to_its_tool(project, work):
    save, note = run("notes.save", name="plan", text="ship it"), work / "notes/plan.md"
    assert [refusal(result) for result in use(project, EXAMPLES, save)] == ["denied"]
    direct = call("fs", "write_file", path=str(note), content="round the Method")
    escaping = run("notes.save", name="../index", text="")
    refused = use(project, [*EXAMPLES, "--allow-writes"], direct, escaping)
    assert [refusal(result) for result in refused] == ["denied", "invalid_arguments"]
    assert not note.exists()

    [saved] = use(project, [*EXAMPLES, "--allow-writes"], save)
    assert (saved.structured_content["status"], note.read_text()) == ("completed", "ship it")
    project.verified()
    assert decide_again_with_stock_cedar(project.ledger()) == ["deny", "deny", "allow", "allow", "allow"]
