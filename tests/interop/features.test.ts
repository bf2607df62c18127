// Roots, resources, prompts and questions of real servers, under the official TypeScript clients.

import assert from "node:assert/strict";
import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { connect, eras } from "./clients.ts";

const on = { roots: ["."], resources: true, prompts: true, elicitation: true };
const fastmcp = {
  command: "python",
  args: [join(import.meta.dirname, "fastmcp_server.py")],
  env: { FASTMCP_CHECK_FOR_UPDATES: "off" },
};
const mcpServers = {
  all: { command: "mcp-server-everything", ...on },
  fs: { command: "mcp-server-filesystem", roots: ["."] },
  notes: { ...fastmcp, ...on, protocolVersion: "2026-07-28" },
};

for (const era of Object.keys(eras)) {
  for (const transport of ["stdio", "http"]) {
    test(`${era} over ${transport}`, async (t) => {
      const root = realpathSync(mkdtempSync(join(tmpdir(), "metamcp-")));
      writeFileSync(join(root, ".mcp.json"), JSON.stringify({ mcpServers }));
      writeFileSync(join(root, "a.txt"), "Hello");
      const client = await connect(t, root, era, transport, ({ params: { message } }) => ({
        action: "accept",
        content: message.startsWith("The server `all`") ? { name: "Ada" } : { value: "Grace" },
      }));
      t.after(() => rmSync(root, { recursive: true }));
      const call = async (server, tool, args) =>
        (await client.callTool({ name: "mcp_call", arguments: { server, tool, args } })).content;

      assert.equal((await call("fs", "read_text_file", { path: join(root, "a.txt") }))[0].text, "Hello");
      const { uri } = (await call("all", "get-resource-links", { count: 2 })).at(-1);
      assert.match((await call("all", "resources/read", { uri }))[0].resource.text, /plaintext resource/);
      assert.match((await call("all", "prompts/get", { name: "simple-prompt" }))[0].text, /simple prompt/);
      assert.match(JSON.stringify(await call("all", "trigger-elicitation-request")), /Name: Ada/);

      assert.equal((await call("notes", "resources/read", { uri: "note://one" }))[0].resource.text, "The note one.");
      const prompt = await call("notes", "prompts/get", { name: "summarize", arguments: { name: "one" } });
      assert.equal(prompt[0].text, "Summarize the note one.");
      assert.equal((await call("notes", "ask_in_rounds"))[0].text, `Grace in file://${root}`);
    });
  }
}
