"""A server whose one tool runs a line of Python, so that a test can see what a child is able to do.

It needs nothing but the system's Python. A result is the line's value as JSON, and a failure is the name of its errno.
"""

import ctypes
import errno
import fcntl
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

TOOL = {"name": "run", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}


def libc(function, *args):
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*args) == -1:
        raise OSError(ctypes.get_errno(), function)


def greeting(family, address):
    with socket.socket(family) as stream:
        stream.settimeout(30)
        stream.connect(address)
        stream.sendall(b"GET / HTTP/1.0\r\n\r\n")
        return stream.makefile().read()


def proxied(head):
    """All that the proxy answers to `head`. An answer other than 200 is a failure."""
    port = int(os.environ["HTTP_PROXY"].rsplit(":", 1)[1])
    with socket.create_connection(("127.0.0.1", port), 30) as stream:
        stream.sendall(head.encode())
        answer = stream.makefile().read()
    if answer.split()[1] != "200":
        raise RuntimeError(answer)
    return answer


def leave_behind(lock):
    """Starts a grandchild that has its own session, ignores SIGTERM, and holds `lock` for as long as it lives."""
    with open(lock, "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        script = "trap '' TERM HUP; sleep 600 &"
        quiet = subprocess.DEVNULL
        subprocess.run(["sh", "-c", script], stdin=file, stdout=file, stderr=quiet, start_new_session=True, check=True)


def run(line):
    try:
        text, failed = json.dumps(eval(line, globals() | {"Path": Path}), default=str), False
    except (OSError, RuntimeError, ArithmeticError) as error:
        text, failed = errno.errorcode.get(getattr(error, "errno", None), str(error)), True
    return {"content": [{"type": "text", "text": text}], "isError": failed}


for message in map(json.loads, sys.stdin):
    match message.get("method"):
        case "initialize":
            server = {"name": "probe", "version": "1"}
            reply = {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": server}}
        case "tools/list":
            reply = {"result": {"tools": [TOOL]}}
        case "tools/call":
            reply = {"result": run(message["params"]["arguments"]["line"])}
        case _:
            reply = {"error": {"code": -32601, "message": "no such method"}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
