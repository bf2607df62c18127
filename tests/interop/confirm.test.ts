// The official TypeScript clients, of both eras and on both transports, ask their user before a write.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { Client as NewClient, StreamableHTTPClientTransport as NewHttp } from "@modelcontextprotocol/client";
import { StdioClientTransport as NewStdio } from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const info = { name: "interop", version: "1" };
const capabilities = { elicitation: { form: {} } };

const eras = {
  initialize(onQuestion) {
    const client = new Client(info, { capabilities });
    client.setRequestHandler(ElicitRequestSchema, onQuestion);
    return { client, Stdio: StdioClientTransport, Http: StreamableHTTPClientTransport };
  },
  stateless(onQuestion) {
    const client = new NewClient(info, { capabilities, versionNegotiation: { mode: { pin: "2026-07-28" } } });
    client.setRequestHandler("elicitation/create", onQuestion);
    return { client, Stdio: NewStdio, Http: NewHttp };
  },
};

async function listening(t, root) {
  const flags = ["--allow-writes", "--transport", "http", "--port", "0", "--log-level", "off"];
  const gateway = spawn("metamcp", flags, { cwd: root, stdio: ["ignore", "ignore", "pipe"] });
  t.after(() => gateway.kill());
  const [line] = await once(gateway.stderr, "data");
  return new URL(String(line).match(/http:\S+/)[0]);
}

for (const [era, make] of Object.entries(eras)) {
  for (const transport of ["stdio", "http"]) {
    test(`${era} over ${transport}: a write asks, runs on yes, and does not on no`, async (t) => {
      const root = realpathSync(mkdtempSync(join(tmpdir(), "metamcp-")));
      const run = (...args) => execFileSync("metamcp", args, { cwd: root, encoding: "utf8" });
      const mcpServers = { fs: { command: "mcp-server-filesystem", args: [root] } };
      writeFileSync(join(root, ".mcp.json"), JSON.stringify({ mcpServers }));
      run("policy", "init", "--ask");

      const questions = [];
      const { client, Stdio, Http } = make(({ params: { message } }) => {
        questions.push(message);
        return message.includes("yes.txt") ? { action: "accept", content: {} } : { action: "decline" };
      });
      const gateway = { command: "metamcp", args: ["--allow-writes"], cwd: root };
      await client.connect(transport === "stdio" ? new Stdio(gateway) : new Http(await listening(t, root)));
      t.after(async () => {
        await client.close();
        rmSync(root, { recursive: true });
      });
      const call = (tool, args) => client.callTool({ name: "mcp_call", arguments: { server: "fs", tool, args } });
      const [yes, no] = [join(root, "yes.txt"), join(root, "no.txt")];

      await call("write_file", { path: yes, content: "Hello" });
      const refused = await call("write_file", { path: no, content: "Hello" });
      assert.equal((await call("read_text_file", { path: yes })).content[0].text, "Hello");
      assert.deepEqual([refused.structuredContent.error.code, existsSync(no)], ["approval_refused", false]);
      assert.equal(questions.length, 2);
      assert.match(questions[0], /`write_file` of the server `fs`.*"content": "Hello"/s);
      run("export-evidence");
      assert.equal(JSON.parse(run("export-evidence", "--verify", "--json")).approvals.confirmed, 1);
    });
  }
}
