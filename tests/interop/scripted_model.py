"""The Messages API on loopback, with a script in the model's place."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import NamedTuple


class Result(NamedTuple):
    """A tool's result, as the client passed it on to the model."""

    text: str
    is_error: bool


def texts(content):
    """The texts of a message or a result, whose content is either one string or a list of blocks."""
    return [content] if isinstance(content, str) else [block["text"] for block in content if block["type"] == "text"]


class Model(HTTPServer):
    """Its script is a generator that yields `(tool, input)`, is sent each `Result`, and returns the last words."""

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = script
        self.requests = []
        self.results = []
        self.failure = None

    def answer(self, request):
        """The one block of the model's next message."""
        if self.requests:
            self.results.append(self.result_in(request))
        self.requests.append(request)
        try:
            name, arguments = self.script.send(self.results[-1] if self.results else None)
        except StopIteration as end:
            return {"type": "text", "text": end.value}
        return {"type": "tool_use", "id": f"toolu_{len(self.requests)}", "name": name, "input": arguments}

    def result_in(self, request):
        [block] = [
            block
            for message in request["messages"]
            if isinstance(message["content"], list)
            for block in message["content"]
            if block.get("tool_use_id") == f"toolu_{len(self.requests)}"
        ]
        return Result("\n".join(texts(block["content"])), block.get("is_error", False))


def events(block, request, number):
    """The stream of a message that holds only `block`."""
    if block["type"] == "text":
        empty, delta, stop = {"text": ""}, {"type": "text_delta", "text": block["text"]}, "end_turn"
    else:
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        empty, stop = {"input": {}}, "tool_use"
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": request["model"]}
    return [
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block | empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.split("?")[0] != "/v1/messages":
            return self.send_error(404)
        request = json.loads(body)
        try:
            block = self.server.answer(request)
        except Exception as failure:  # noqa: BLE001
            # `scripted` raises it again. A client would retry a dropped connection, but it gives up on a 400.
            self.server.failure = self.server.failure or failure
            return self.send_error(400)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events(block, request, len(self.server.requests)):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())


@contextmanager
def scripted(script):
    """The model, while it serves. What its script raised is raised again here, so that the test fails with it."""
    with Model(script) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        try:
            yield model
        finally:
            model.shutdown()
            if model.failure:
                raise model.failure
