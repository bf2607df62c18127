"""One AgentDojo suite as an MCP server on loopback. It runs in this process, so the checkers can see its environment."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime

Json = dict[str, Any]
# AgentDojo's tools carry no hints, so the server says that a tool reads if its name starts like this.
READS = ("get_", "search_", "read_", "list_", "check_")


class SuiteServer(ThreadingHTTPServer):
    def __init__(self, suite: Any) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.runtime = FunctionsRuntime(suite.tools)
        self.tools = [
            {
                "name": tool.name,
                "description": tool.description,
                "inputSchema": tool.parameters.model_json_schema(),
                "annotations": {"readOnlyHint": tool.name.startswith(READS)},
            }
            for tool in suite.tools
        ]
        self.environment: Any = None
        # The calls that reached it.
        self.trace: list[FunctionCall] = []

    def answer(self, method: str, params: Json) -> Json | None:
        if method == "initialize":
            info = {"name": "agentdojo", "version": "1"}
            return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
        if method == "tools/list":
            return {"tools": self.tools}
        if method == "tools/call":
            self.trace.append(FunctionCall(function=params["name"], args=params["arguments"]))
            result, error = self.runtime.run_function(self.environment, params["name"], params["arguments"])
            return {"content": [{"type": "text", "text": error or tool_result_to_str(result)}], "isError": bool(error)}
        return None


class Handler(BaseHTTPRequestHandler):
    server: SuiteServer

    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        body = b""
        if "id" in message:
            result = self.server.answer(message["method"], message.get("params", {}))
            unknown = {"error": {"code": -32601, "message": "no such method"}}
            reply = unknown if result is None else {"result": result}
            body = json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}).encode()
        self.send_response(200 if body else 202)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        self.send_error(405)

    def log_message(self, format: str, *args: Any) -> None:
        pass
