"""Programs that serve on loopback for the length of a test, and the official Python client for them."""

import socket
import subprocess
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import httpx2
from conftest import METAMCP, ROOT
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

PATIENCE = 120
# The client's `mode` for each era.
ERAS = ["legacy", "2026-07-28"]


def eventually(what, holds):
    deadline = time.monotonic() + PATIENCE
    while not (held := holds()):
        assert time.monotonic() < deadline, f"this never happened: {what}"
        time.sleep(0.02)
    return held


def free_port():
    """For a program that must know its URL before it starts."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def documented(language):
    """The one code block of docs/http.md in `language`."""
    _, rest = (ROOT / "docs" / "http.md").read_text().split(f"```{language}\n")
    return rest.split("```")[0]


@contextmanager
def running(command, ready, **options):
    """The process, once a line of its output holds `ready`. The rest of that line is its `said`."""
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options)
        process.log = Path(log.name).read_text
        try:
            eventually(f"{command[0]} starts", lambda: ready in process.log() or process.poll() is not None)
            assert process.poll() is None, process.log()
            process.said = process.log().split(ready)[1].split("\n")[0]
            yield process
        finally:
            process.terminate()
            process.wait(PATIENCE)
            print(process.log())


def gateway(project, *flags, port=0, **variables):
    """Its `said` is its URL."""
    command = [METAMCP, "--transport", "http", "--port", str(port), *flags]
    return running(command, "listening on ", cwd=project.root, env=project.env | variables)


@asynccontextmanager
async def connected(url, era, **options):
    async with (
        httpx2.AsyncClient(timeout=PATIENCE, trust_env=False, **options) as http,
        Client(streamable_http_client(url, http_client=http), mode=era, read_timeout_seconds=PATIENCE) as client,
    ):
        yield client
