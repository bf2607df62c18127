"""Search with the real all-MiniLM-L6-v2, which the real binary downloads from Hugging Face once."""

import asyncio
import json
import os
import random
import threading
from contextlib import asynccontextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import CHILD, METAMCP, Project
from mcp import Client, StdioServerParameters
from served import PATIENCE, free_port

FOLDER = "home/.cache/metamcp/models/all-MiniLM-L6-v2"
# How this machine reaches and trusts the hub.
NETWORK = ["HF_ENDPOINT", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR"]
TOOLS = {"getForecast": "Says if it will rain", "pay": "Settles an invoice", "play": "Starts a song"}


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    """A folder with the model's files."""
    project = Project(tmp_path_factory.mktemp("model"))
    ran = project.run("model", "fetch", env={name: os.environ[name] for name in NETWORK if name in os.environ})
    assert "Fetching onnx/model.onnx (90.4 MB)" in ran.stderr
    return project.root / FOLDER


def offer(project, tools):
    definitions = [
        {"name": name, "description": about, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
        for name, about in tools.items()
    ]
    project.write("a.script", {"tools": definitions})
    project.servers(a={"command": CHILD, "args": [str(project.root / "a")]})


@asynccontextmanager
async def serving(project):
    server = StdioServerParameters(command=METAMCP, cwd=project.root, env=project.env)
    async with Client(server, read_timeout_seconds=PATIENCE) as client:
        yield client


async def search(client, query):
    """The names of the hits, and the notes."""
    found = (await client.call_tool("mcp_discover", {"query": query})).structured_content
    return [tool["tool"] for tool in found["tools"]], " ".join(found.get("notes", []))


async def once_by_meaning(client, query):
    async with asyncio.timeout(PATIENCE):
        while True:
            hits, notes = await search(client, query)
            if not notes:
                return hits
            assert "keywords only" in notes


def discover(project, query, **env):
    return json.loads(project.run("discover", query, "--json", env=env).stdout)


def test_a_paraphrase_finds_its_tool_once_the_model_is_fetched_and_refresh_has_embedded_it(project, copy):
    offer(project, TOOLS)
    project.run("refresh", "a")
    assert discover(project, "do I need an umbrella")["tools"] == []

    project.run("model", "fetch", "--from", copy)
    assert "Embedding new tools" in project.run("refresh", "a").stderr
    for query, tool in [("do I need an umbrella", "getForecast"), ("my bill", "pay"), ("some music", "play")]:
        found = discover(project, query)
        assert (found["tools"][0]["tool"], found.get("notes")) == (tool, None)
    assert discover(project, "a/pay")["tools"][0]["confidence"] == 1


def test_a_running_gateway_answers_by_keywords_and_takes_calls_until_the_vectors_are_ready(project, copy):
    offer(project, TOOLS | {f"filler{number}": "Sorts the crates in a warehouse. " * 8 for number in range(200)})
    project.run("refresh", "a")

    async def session():
        async with serving(project) as client:
            assert await search(client, "umbrella") == ([], "")
            project.run("model", "fetch", "--from", copy)
            async with asyncio.timeout(PATIENCE):
                while "still being embedded" not in (found := await search(client, "invoice"))[1]:
                    assert "keywords only" in found[1]
            assert found[0] == ["pay"]
            called = await client.call_tool("mcp_call", {"server": "a", "tool": "pay", "args": {"n": 1}})
            assert called.structured_content == {"n": 1}

    asyncio.run(session())


def test_a_search_embeds_what_refresh_has_not_and_no_text_stops_the_model(project, copy):
    offer(project, TOOLS | {"odd": "\x00\u0301\u200d\ud7ff 查询车票 ſİ [SEP] 👩‍👩‍👧", "empty": ""})
    project.run("refresh", "a")
    project.run("model", "fetch", "--from", copy)
    chance = random.Random(1)
    planes = [range(1, 0x250), range(0x300, 0x3000), range(0x3000, 0xD800), range(0xE000, 0x20100)]
    odd = ["".join(chr(chance.choice(chance.choice(planes))) for _ in range(6)) for _ in range(20)]

    async def session():
        async with serving(project) as client:
            assert (await once_by_meaning(client, "weather"))[0] == "getForecast"
            for query in [*odd, "xqzvkj", "\u0301", "x" * 4000, "!" * 300]:
                assert (await search(client, query))[1] == "", query
            assert (await search(client, "my bill"))[0][0] == "pay"

    asyncio.run(session())


def test_a_service_that_is_configured_is_used_in_place_of_the_model(project, copy):
    offer(project, TOOLS)
    project.run("model", "fetch", "--from", copy)
    service = {"METAMCP_EMBEDDINGS_URL": f"http://127.0.0.1:{free_port()}"}
    assert "Embedding" not in project.run("refresh", "a", env=service).stderr
    assert "the service could not be reached" in discover(project, "invoice", **service)["notes"][0]


def test_a_mirror_may_redirect_and_only_a_damaged_file_is_fetched_again(project, copy):
    served = []

    class Mirror(BaseHTTPRequestHandler):
        def do_GET(self):
            if "/resolve/" in self.path:
                self.send_response(302)
                self.send_header("Location", "/blobs/" + self.path.split("/", 5)[5])
                self.end_headers()
                return
            served.append(self.path.removeprefix("/blobs/"))
            self.send_response(200)
            self.end_headers()
            self.wfile.write((copy / served[-1]).read_bytes())

    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as mirror:
        threading.Thread(target=mirror.serve_forever, daemon=True).start()

        def fetch():
            env = {"HF_ENDPOINT": f"http://127.0.0.1:{mirror.server_port}"}
            return json.loads(project.run("model", "fetch", "--json", env=env).stdout)["changed"]

        assert [fetch(), fetch()] == [True, False]
        project.write(f"{FOLDER}/tokenizer.json", "{}")
        assert fetch()
        mirror.shutdown()
    assert served == ["tokenizer.json", "onnx/model.onnx", "tokenizer.json"]
    assert (project.root / FOLDER / "tokenizer.json").read_bytes() == (copy / "tokenizer.json").read_bytes()
