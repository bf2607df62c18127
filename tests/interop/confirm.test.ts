// The official TypeScript clients, of both eras and on both transports, ask their user before a write.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { connect, eras } from "./clients.ts";

for (const era of Object.keys(eras)) {
  for (const transport of ["stdio", "http"]) {
    test(`${era} over ${transport}: a write asks, runs on yes, and does not on no`, async (t) => {
      const root = realpathSync(mkdtempSync(join(tmpdir(), "metamcp-")));
      const run = (...args) => execFileSync("metamcp", args, { cwd: root, encoding: "utf8" });
      const mcpServers = { fs: { command: "mcp-server-filesystem", args: [root] } };
      writeFileSync(join(root, ".mcp.json"), JSON.stringify({ mcpServers }));
      run("policy", "init", "--ask");

      const questions = [];
      const client = await connect(t, root, era, transport, ({ params: { message } }) => {
        questions.push(message);
        return message.includes("yes.txt") ? { action: "accept", content: {} } : { action: "decline" };
      });
      t.after(() => rmSync(root, { recursive: true }));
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
