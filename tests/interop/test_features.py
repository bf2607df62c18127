"""Instructions, roots, resources, prompts and questions of real servers, under the official Python client."""

import asyncio
import json
import sys
from contextlib import ExitStack, asynccontextmanager

import pytest
from conftest import CHILD, HERE, METAMCP, program
from mcp import Client, StdioServerParameters, types
from served import ERAS, PATIENCE, free_port, gateway, running
from test_approvals import at_a_terminal
from test_python_client import decide_again_with_stock_cedar

EVERYTHING_ON = {"roots": ["work"], "resources": True, "prompts": True, "elicitation": True}
WRITES = ["--allow-writes"]
FASTMCP = [sys.executable, str(HERE / "fastmcp_server.py")]
# FastMCP would otherwise ask PyPI for its latest version.
OFFLINE = {"FASTMCP_CHECK_FOR_UPDATES": "off"}


class User:
    """Gives each question the next of its answers, where `None` declines."""

    def __init__(self, *answers):
        self.answers, self.questions = list(answers), []

    async def ask(self, _context, params):
        self.questions.append(params.message)
        content = self.answers.pop(0)
        return types.ElicitResult(action="decline" if content is None else "accept", content=content)

    @asynccontextmanager
    async def connected(self, project, era, url=None):
        server = url or StdioServerParameters(command=METAMCP, args=WRITES, cwd=project.root, env=project.env)
        async with Client(server, mode=era, elicitation_callback=self.ask, read_timeout_seconds=PATIENCE) as client:
            self.client = client
            yield

    async def call(self, server, tool, **args):
        result = await self.client.call_tool("mcp_call", {"server": server, "tool": tool, "args": args})
        assert not result.is_error, result
        return result

    async def text(self, server, tool, **args):
        return "\n".join(block.text for block in (await self.call(server, tool, **args)).content)

    async def instructions(self, server):
        found = await self.client.call_tool("mcp_discover", {"server": server, "refresh": True})
        return found.structured_content["servers"][0]["instructions"]


@pytest.fixture
def work(project):
    project.write("work/a.txt", "Hello")
    return project.root / "work"


def questions_on_record(project):
    assert project.verified()["ok"]
    decide_again_with_stock_cedar(project.ledger())
    return sum(record.get("questions", 0) for record in project.ledger())


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize("era", ERAS)
def test_the_everything_and_filesystem_servers(project, work, era, transport):
    project.servers(
        all={"command": program("mcp-server-everything"), **EVERYTHING_ON},
        fs={"command": program("mcp-server-filesystem"), "roots": ["work"]},
    )
    user = User({"name": "Ada"}, None)

    async def session(url):
        async with user.connected(project, era, url):
            assert await user.text("fs", "read_text_file", path=str(work / "a.txt")) == "Hello"
            assert "Everything Server" in await user.instructions("all")
            assert work.as_uri() in await user.text("all", "get-roots-list")

            links = (await user.call("all", "get-resource-links", count=2)).content
            uri = [block.uri for block in links if block.type == "resource_link"][-1]
            [read] = (await user.call("all", "resources/read", uri=uri)).content
            assert read.resource.uri == uri and "plaintext resource" in read.resource.text
            listed = (await user.call("all", "resources/list")).structured_content
            assert listed["resources"] and listed["resourceTemplates"]

            assert "args-prompt" in await user.text("all", "prompts/list")
            assert "Oslo" in await user.text("all", "prompts/get", name="args-prompt", arguments={"city": "Oslo"})

            assert "Name: Ada" in await user.text("all", "trigger-elicitation-request")
            assert "declined" in await user.text("all", "trigger-elicitation-request")

    with ExitStack() as stack:
        asyncio.run(session(stack.enter_context(gateway(project, *WRITES)).said if transport == "http" else None))
    assert [question.startswith("The server `all` asks") for question in user.questions] == [True, True]
    assert questions_on_record(project) == 2


@pytest.mark.parametrize(
    ("transport", "version", "tool"),
    [
        ("stdio", None, "ask_during_the_call"),
        ("stdio", "2026-07-28", "ask_in_rounds"),
        ("http", "2025-11-25", "ask_during_the_call"),
        ("http", None, "ask_in_rounds"),
    ],
)
def test_a_fastmcp_server_in_each_pairing_of_eras(project, work, transport, version, tool):
    async def session(era):
        user = User({"value": "Ada"}, None)
        async with user.connected(project, era):
            assert await user.instructions("notes") == "Read a note before you delete it."
            assert "note://{name}" in await user.text("notes", "resources/list")
            [read] = (await user.call("notes", "resources/read", uri="note://one")).content
            assert read.resource.text == "The note one."
            prompt = await user.text("notes", "prompts/get", name="summarize", arguments={"name": "one"})
            assert prompt == "Summarize the note one."
            assert await user.text("notes", tool) == f"Ada in {work.as_uri()}"
            assert await user.text("notes", tool) == "decline"
        assert [question.endswith("> Whose note?") for question in user.questions] == [True, True]

    with ExitStack() as stack:
        entry = {"command": FASTMCP[0], "args": FASTMCP[1:], "env": OFFLINE}
        if transport == "http":
            port = free_port()
            stack.enter_context(running([*FASTMCP, str(port)], "Uvicorn running", env=project.env | OFFLINE))
            entry = {"url": f"http://127.0.0.1:{port}/mcp"}
        project.servers(notes=entry | EVERYTHING_ON | {"protocolVersion": version})
        for era in ERAS:
            asyncio.run(session(era))
    assert questions_on_record(project) == 4


def test_call_fills_in_a_servers_form_on_a_terminal(project):
    fields = {
        "name": {"type": "string"},
        "age": {"type": "integer", "maximum": 120},
        "sure": {"type": "boolean", "default": True},
    }
    question = {"message": "Who?", "requestedSchema": {"type": "object", "properties": fields, "required": ["name"]}}
    act = json.dumps({"act": {"ask": "elicitation/create", "with": question}})
    project.servers(a={"command": CHILD, "args": [str(project.root / "a")], "elicitation": True})
    dialogue = [
        ("text: ", ""),
        ("This field is required.", "Ada"),
        ("a number: ", "old"),
        ("is not of type", "360"),
        ("greater than the maximum", "36"),
        ("yes or no: ", ""),
        ("Send this?", "y"),
    ]
    assert at_a_terminal(project, ["call", "a", "read", act], *dialogue) == 0
    reply = json.loads((project.root / "a.journal").read_text().splitlines()[-1])
    assert reply["result"] == {"action": "accept", "content": {"name": "Ada", "age": 36, "sure": True}}
