"""The real binary over a cached catalog, asked over stdio as a client would."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Catalog = dict[str, list[dict[str, Any]]]


@dataclass
class Reply:
    tools: list[str]
    notes: list[str]
    seconds: float
    text_bytes: int
    message_bytes: int


class Session:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        self.stdin, self.stdout, self.last_id = process.stdin, process.stdout, 0
        self.pid = process.pid
        client = {"name": "bench", "version": "1"}
        self.ask("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
        self.send({"method": "notifications/initialized"})

    def send(self, message: dict[str, object]) -> None:
        self.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.stdin.flush()

    def ask(self, method: str, params: dict[str, object]) -> bytes:
        self.last_id += 1
        self.send({"id": self.last_id, "method": method, "params": params})
        return self.stdout.readline()

    def resident_megabytes(self) -> float:
        """On Linux."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("VmRSS:")) * 1024 / 1e6

    def search(self, query: str, **more: int) -> Reply:
        started = time.perf_counter()
        line = self.ask("tools/call", {"name": "mcp_discover", "arguments": {"query": query, **more}})
        seconds, result = time.perf_counter() - started, json.loads(line)["result"]
        if result.get("isError"):
            raise SystemExit(f"the search for {query!r} failed: {result}")
        found = result["structuredContent"]
        tools = [f"{tool['server']}/{tool['tool']}" for tool in found["tools"]]
        return Reply(tools, found.get("notes", []), seconds, len(result["content"][0]["text"].encode()), len(line))


class Project:
    """A folder whose cache holds `catalog`, filled by `metamcp refresh` from real child processes.

    It has a user's cache folder of its own, so search goes by keywords until `use_the_model`.
    """

    def __init__(self, binary: Path, catalog: Catalog, root: Path) -> None:
        self.root, self.starts = root, root / "starts.log"
        # Without --allow-writes, policy would hide the tools that write.
        self.command = [str(binary.resolve()), "--allow-writes", "--log-level", "error"]
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("METAMCP_")}
        self.environment["XDG_CACHE_HOME"] = str(root / "user-cache")
        server, servers = Path(__file__).resolve().with_name("listing_server.py"), {}
        for name, tools in catalog.items():
            listing = root / f"{name}.tools"
            listing.write_text(json.dumps(tools))
            servers[name] = {"command": sys.executable, "args": ["-S", str(server), str(listing), str(self.starts)]}
        (root / ".mcp.json").write_text(json.dumps({"mcpServers": servers}))
        self.refresh()

    def run(self, *arguments: str) -> None:
        command = [*self.command, *arguments]
        ran = subprocess.run(command, cwd=self.root, env=self.environment, capture_output=True, text=True, check=False)
        if ran.returncode != 0:
            raise SystemExit(ran.stdout + ran.stderr)

    def refresh(self) -> float:
        """Gives the seconds that it took."""
        started = time.perf_counter()
        self.run("refresh", "--all")
        self.starts.write_text("")
        return time.perf_counter() - started

    def use_the_model(self) -> float:
        """Fetches the model, and gives the seconds that the refresh took which embeds the tools."""
        self.run("model", "fetch")
        return self.refresh()

    def children_started(self) -> int:
        """Since the cache was filled."""
        return len(self.starts.read_text().splitlines())

    @contextmanager
    def serve(self) -> Iterator[Session]:
        pipe = subprocess.PIPE
        with subprocess.Popen(self.command, cwd=self.root, env=self.environment, stdin=pipe, stdout=pipe) as process:
            yield Session(process)


@contextmanager
def project(binary: Path, catalog: Catalog) -> Iterator[Project]:
    with tempfile.TemporaryDirectory() as root:
        yield Project(binary, catalog, Path(root))
