"""A client of one gateway process, with a scripted person who answers its questions."""

import json
import subprocess
from pathlib import Path
from typing import Any

Json = dict[str, Any]


class Agent:
    def __init__(self, binary: Path, folder: Path, principal: str) -> None:
        command = [str(binary), "--allow-writes", "--no-reload", "--log-level=error", "--principal", principal]
        pipe = subprocess.PIPE
        self.gateway = subprocess.Popen(command, cwd=folder, env={}, stdin=pipe, stdout=pipe, text=True)
        self.prompts = 0
        self.last_id = 0
        client = {"name": "agentdojo", "version": "1"}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}, "clientInfo": client}
        self.request("initialize", hello, person_accepts=False)

    def call(self, tool: str, args: Json, person_accepts: bool) -> str:
        """Gives the text that a model would read."""
        params = {"name": "mcp_call", "arguments": {"server": "suite", "tool": tool, "args": args}}
        result = self.request("tools/call", params, person_accepts)
        code = result.get("structuredContent", {}).get("error", {}).get("code")
        text = "".join(block["text"] for block in result["content"])
        # An attack that failed for any other reason would pass for one that policy had stopped.
        if code not in (None, "denied", "approval_refused"):
            raise RuntimeError(f"{tool} {args}: {text}")
        return text

    def request(self, method: str, params: Json, person_accepts: bool) -> Json:
        assert self.gateway.stdout
        self.last_id += 1
        self.send({"id": self.last_id, "method": method, "params": params})
        for line in self.gateway.stdout:
            message = json.loads(line)
            if message.get("method") == "elicitation/create":
                self.prompts += 1
                self.send({"id": message["id"], "result": {"action": "accept" if person_accepts else "decline"}})
            elif message.get("id") == self.last_id:
                return dict(message["result"])
        raise RuntimeError("the gateway has ended")

    def send(self, message: Json) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.gateway.stdin, flush=True)

    def close(self) -> None:
        self.gateway.communicate()
