"""Remote children that other people wrote: server-everything, and the Python SDK's server behind TLS."""

import contextlib
import json
import select
import socket
import socketserver
import subprocess
import sys
import threading
import time

import pytest
from conftest import METAMCP, program

EVERYTHING = {"http": ("streamableHttp", "/mcp"), "sse": ("sse", "/sse")}
PYTHON_SERVER = """
import sys, uvicorn
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("python")

@server.tool()
def revision(context: Context) -> str:
    return context.headers["mcp-protocol-version"]

uvicorn.run(server.streamable_http_app(), port=int(sys.argv[1]), ssl_certfile="cert.pem", ssl_keyfile="key.pem")
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def running(command, port, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as server:
        try:
            while True:
                assert server.poll() is None, "the server has ended"
                with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield
        finally:
            server.kill()


def everything(project, transport, port):
    command = [program("mcp-server-everything"), EVERYTHING[transport][0]]
    return running(command, port, env=project.env | {"PORT": str(port)})


def configure(project, transport, port):
    project.servers(all={"url": f"http://127.0.0.1:{port}{EVERYTHING[transport][1]}", "transportType": transport})


@pytest.mark.parametrize("transport", EVERYTHING)
def test_server_everything_works(project, transport):
    port = free_port()
    configure(project, transport, port)
    with everything(project, transport, port):
        project.run("refresh", "all")
        assert "all/get-sum" in project.run("discover", "sum of two numbers").stdout
        assert "is 5" in project.run("call", "all", "get-sum", '{"a": 2, "b": 3}').stdout
        image = json.loads(project.run("call", "all", "get-tiny-image", "--json").stdout)
        assert "image" in [block["type"] for block in image["content"]]
        slow = project.run("call", "all", "trigger-long-running-operation", '{"duration": 1, "steps": 2}')
        assert "completed" in slow.stdout
    assert project.verified()["replayed"] == 3


def test_an_sse_url_works_with_no_transport_named(project):
    port = free_port()
    project.servers(all={"url": f"http://127.0.0.1:{port}/sse"})
    with everything(project, "sse", port):
        assert "Echo: hi" in project.run("call", "all", "echo", '{"message": "hi"}').stdout


class Cutter(socketserver.ThreadingTCPServer):
    """Relays TCP to a port. When the server starts to answer a call, every connection is cut."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.calls = port, 0

    def finish_request(self, client, _):
        with socket.create_connection(("127.0.0.1", self.port)) as server, contextlib.suppress(OSError):
            calls_before = self.calls
            while True:
                [source, *_], _, _ = select.select([client, server], [], [])
                data = source.recv(65536)
                if not data or (source is server and self.calls > calls_before):
                    return
                self.calls += data.count(b'"tools/call"')
                (server if source is client else client).sendall(data)


@pytest.mark.parametrize("transport", EVERYTHING)
def test_a_connection_cut_after_the_request_is_unknown_and_not_sent_again(project, transport):
    port = free_port()
    with everything(project, transport, port), Cutter(port) as cutter:
        threading.Thread(target=cutter.serve_forever).start()
        try:
            configure(project, transport, cutter.server_address[1])
            ran = project.run("call", "all", "echo", '{"message": "hi"}', "--json", status=2)
        finally:
            cutter.shutdown()
    assert json.loads(ran.stdout)["structuredContent"]["error"]["code"] == "outcome_unknown"
    assert cutter.calls == 1
    assert project.ledger()[-1]["status"] == "unknown"


@pytest.mark.parametrize("transport", EVERYTHING)
def test_a_running_gateway_outlives_a_restart_of_the_server(project, transport):
    port = free_port()
    configure(project, transport, port)
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    arguments = {"server": "all", "tool": "echo", "args": {"message": "hi"}}
    call = {
        "jsonrpc": "2.0",
        "method": "tools/call",
        "params": {"name": "mcp_call", "arguments": arguments, "_meta": meta},
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([METAMCP], cwd=project.root, env=project.env, **pipes) as gateway:
        for number in range(2):
            with everything(project, transport, port):
                print(json.dumps(call | {"id": number}), file=gateway.stdin, flush=True)
                assert json.loads(gateway.stdout.readline())["result"]["content"][0]["text"] == "Echo: hi"


def test_the_python_sdk_behind_tls_is_stateless_and_needs_a_trusted_certificate(project):
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    for name in ["other.pem", "cert.pem"]:
        make = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "key.pem", "-out", name, *subject]
        subprocess.run([program("openssl"), *make], cwd=project.root, capture_output=True, check=True)
    port = free_port()
    project.servers(py={"url": f"https://127.0.0.1:{port}/mcp/"})
    with running([sys.executable, "-c", PYTHON_SERVER, str(port)], port, cwd=project.root):
        refused = project.run("call", "py", "revision", status=2, env={"SSL_CERT_FILE": "other.pem"}).stderr
        assert "Nothing was sent" in refused
        assert "set SSL_CERT_FILE" in refused
        assert "2026-07-28" in project.run("call", "py", "revision", env={"SSL_CERT_FILE": "cert.pem"}).stdout
