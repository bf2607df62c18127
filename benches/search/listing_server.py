"""An MCP server that only lists the tools in a file, and notes each of its starts in another."""

import json
import sys
from pathlib import Path


def main(tools: Path, starts: Path) -> None:
    with starts.open("a") as log:
        log.write(f"{tools.name}\n")
    for line in sys.stdin.buffer:
        message = json.loads(line)
        answer: dict[str, object]
        match message.get("method"):
            case "initialize":
                version, info = message["params"]["protocolVersion"], {"name": "listing", "version": "1"}
                answer = {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}}
            case "tools/list":
                answer = {"result": {"tools": json.loads(tools.read_bytes())}}
            case _:
                answer = {"error": {"code": -32601, "message": "Method not found"}}
        if "id" in message:
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
