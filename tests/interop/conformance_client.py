"""The client that the conformance suite starts: a user who types `metamcp` commands, and is also the browser.

It speaks no MCP and no OAuth itself. Where a server asks questions, the official Python client answers them through the
gateway. Its arguments are the binary and the scenario's URL.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

# Once to begin with, and once more if the server then wants a further scope or names another issuer.
LOGINS = 2
# The scenarios whose server asks, and the era of the client that answers: the other one than the server's.
ASKING = {"elicitation-sep1034-client-defaults": "2026-07-28", "sep-2322-client-request-state": "legacy"}
ARGUMENTS = {"add_numbers": {"a": 2, "b": 3}, "valid_tool": {"region": "west"}}


class User:
    def __init__(self, binary: str, folder: str) -> None:
        self.binary = binary
        self.folder = folder
        self.env = {"HOME": folder}
        self.logins = 0

    def run(self, *args: str) -> str:
        """Runs a command. If its error says to sign in, does so and runs it again."""
        while True:
            ran = subprocess.run(
                [self.binary, *args], cwd=self.folder, env=self.env, capture_output=True, text=True, check=False
            )
            if ran.returncode == 0:
                return ran.stdout
            if "metamcp login remote" not in ran.stdout + ran.stderr or self.logins == LOGINS:
                sys.exit(ran.stdout + ran.stderr)
            self.login()

    def login(self) -> None:
        self.logins += 1
        command = [self.binary, "login", "remote", "--no-browser"]
        with subprocess.Popen(command, cwd=self.folder, env=self.env, stderr=subprocess.PIPE, text=True) as login:
            assert login.stderr
            for line in login.stderr:
                print(line, end="", file=sys.stderr)
                if line.startswith("http://localhost:"):
                    urllib.request.urlopen(line.strip(), timeout=60).close()
        if login.returncode != 0:
            sys.exit("the login failed")


async def call_and_accept_each_form(user: User, tools: list[str], era: str) -> None:
    """It fills in no field, so the defaults that the server gets are the gateway's doing."""
    # The import takes a second, which the other scenarios are spared.
    from mcp import Client, StdioServerParameters, types

    async def accept(_context: object, _params: object) -> types.ElicitResult:
        return types.ElicitResult(action="accept", content={})

    gateway = StdioServerParameters(command=user.binary, cwd=user.folder, env=user.env)
    async with Client(gateway, mode=era, elicitation_callback=accept) as client:
        for tool in tools:
            result = await client.call_tool("mcp_call", {"server": "remote", "tool": tool})
            assert not result.is_error, result


def entry(url: str, context: dict[str, Any]) -> dict[str, Any]:
    if os.environ["MCP_CONFORMANCE_SCENARIO"] in ASKING:
        return {"url": url, "elicitation": True}
    if not os.environ["MCP_CONFORMANCE_SCENARIO"].startswith("auth/"):
        return {"url": url}
    return {
        "url": url,
        "oauth": True,
        # The name that the suite expects. Nobody fetches it.
        "oauthClientMetadataUrl": "https://conformance-test.local/client-metadata.json",
        "oauthClientId": context.get("client_id"),
        "oauthClientSecret": context.get("client_secret"),
    }


def main(binary: str, url: str) -> None:
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    arguments = ARGUMENTS | {call["name"]: call["arguments"] for call in context.get("toolCalls", [])}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, ".mcp.json").write_text(json.dumps({"mcpServers": {"remote": entry(url, context)}}))
        user = User(binary, folder)
        user.run("refresh", "remote")
        if os.environ["MCP_CONFORMANCE_SCENARIO"] == "json-schema-ref-no-deref":
            return  # Its server lists a tool, and takes no call.
        tools = [tool["tool"] for tool in json.loads(user.run("discover", "--server", "remote", "--json"))["tools"]]
        if era := ASKING.get(os.environ["MCP_CONFORMANCE_SCENARIO"]):
            asyncio.run(call_and_accept_each_form(user, tools, era))
            return
        for tool in tools:
            print(user.run("call", "remote", tool, json.dumps(arguments.get(tool, {}))))


if __name__ == "__main__":
    main(*sys.argv[1:])
