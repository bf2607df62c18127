"""The client that the conformance suite starts: a user who types `metamcp` commands, and is also the browser.

It speaks no MCP and no OAuth itself. Its arguments are the binary and the scenario's URL.
"""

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


def entry(url: str, context: dict[str, Any]) -> dict[str, Any]:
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
        for tool in json.loads(user.run("discover", "--server", "remote", "--json"))["tools"]:
            print(user.run("call", "remote", tool["tool"], json.dumps(arguments.get(tool["tool"], {}))))


if __name__ == "__main__":
    main(*sys.argv[1:])
