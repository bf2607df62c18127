"""What the sandbox's tests share: a project that belongs to one user, and a client of its gateway."""

import fcntl
import json
import os
import shutil
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from conftest import HERE, METAMCP, Project, program
from served import PATIENCE

# Root can run the tests as both. Anyone else is the ordinary user.
USERS = ["root", "nobody"] if os.geteuid() == 0 else [None]
CONFIG = ".metamcp/mcp.json"


@pytest.fixture(scope="session")
def tools():
    """A folder of the programs, since another user may not be able to enter the checkout."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        tools = Path(folder)
        tools.chmod(0o755)
        for path in [METAMCP, program("uv"), program("uvx"), HERE / "probe.py"]:
            shutil.copy(path, tools)
        node = Path(program("node")).resolve().parents[1]
        if node != Path("/usr"):
            shutil.copytree(node, tools / "node", symlinks=True, ignore=shutil.ignore_patterns("include", "*.a"))
        yield tools


class Workspace(Project):
    """The project is `work/project`, in a folder that also holds `home` and `outside`."""

    def __init__(self, base, tools, user):
        super().__init__(base / "work" / "project")
        self.base, self.tools, self.user = base, tools, user
        self.env = {"PATH": f"{tools}:{tools}/node/bin:/usr/bin:/bin", "HOME": str(base / "home")}
        for folder in [self.root, base / "home", base / "outside"]:
            folder.mkdir(parents=True)

    def servers(self, **entries):
        self.write(CONFIG, {"mcpServers": entries})

    def probe(self, confined=True, **rules):
        """An entry for `probe.py`, with the lists of its profile."""
        network = {key: rules.pop(key) for key in ["allowedDomains", "deniedDomains"] if key in rules}
        sandbox = json.loads(json.dumps({"filesystem": rules, "network": network}, default=str))
        script = str(self.tools / "probe.py")
        return {"command": "/usr/bin/python3", "args": [script], "sandboxEnabled": confined, "sandbox": sandbox}

    def is_locked(self, name):
        with (self.root / name).open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def start(self, command, **options):
        if self.user:
            subprocess.run(["chown", "-hR", f"{self.user}:", self.base], check=True)
            options |= {"user": self.user, "group": self.base.stat().st_gid, "extra_groups": []}
        return subprocess.Popen(list(map(str, command)), cwd=self.root, env=self.env, text=True, **options)

    def execute(self, *command, status=0):
        """Runs a program as the user, requires its exit status, and gives its output."""
        process = self.start(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output, _ = process.communicate(timeout=300)
        assert process.returncode == status, output
        return output

    @contextmanager
    def gateway(self, *flags, **options):
        with tempfile.NamedTemporaryFile() as log:
            pipe = subprocess.PIPE
            with self.start(["metamcp", *flags], stdin=pipe, stdout=pipe, stderr=log, **options) as process:
                try:
                    yield Gateway(process, Path(log.name))
                finally:
                    process.stdin.close()
                    process.wait(PATIENCE)
                    print(Path(log.name).read_text())


@pytest.fixture(params=USERS)
def space(request, tools):
    user = request.param
    # A sandbox has a /tmp of its own, so a project in the real one takes another way through the code.
    with tempfile.TemporaryDirectory(dir="/tmp" if user == USERS[0] else "/var/tmp") as base:
        yield Workspace(Path(base).resolve(), tools, user)


class Gateway:
    def __init__(self, process, log):
        self.process, self.log = process, log.read_text
        client = {"name": "tests", "version": "1"}
        self.request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)

    def request(self, method, **params):
        print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=self.process.stdin)
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())["result"]

    def call(self, server, tool, **args):
        """Whether the call worked, and its text."""
        arguments = {"server": server, "tool": tool, "args": args}
        result = self.request("tools/call", name="mcp_call", arguments=arguments)
        return not result.get("isError"), "\n".join(block["text"] for block in result["content"])

    def text(self, server, tool, **args):
        worked, text = self.call(server, tool, **args)
        assert worked, text
        return text

    def value(self, line, server="a"):
        """What a line gives in the probe."""
        return json.loads(self.text(server, "run", line=line).split("\n")[0])

    def failure(self, line, server="a"):
        worked, text = self.call(server, "run", line=line)
        assert not worked, f"{line} gave {text}"
        return text


@contextmanager
def web(answer, host="127.0.0.1"):
    """A server on loopback that answers with the bytes of `answer(path)`, or with 404. Its `seen` lists the requests."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append((self.path, self.headers))
            body = answer(self.path)
            self.send_response(404 if body is None else 200)
            self.send_header("Content-Type", "text/html" if self.path.endswith("/") else "text/plain")
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            if body and self.command != "HEAD":
                self.wfile.write(body)

        do_CONNECT = do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((host, 0), Handler) as server:
        server.seen = []
        server.address = f"{host}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()
