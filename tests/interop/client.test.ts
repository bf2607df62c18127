// The official TypeScript clients, of both eras, reach the official servers through the gateway.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { Client as NewClient } from "@modelcontextprotocol/client";
import { StdioClientTransport as NewTransport } from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const info = { name: "interop", version: "1" };

/** Each connects a client, and gives it with a function that calls a tool. */
const eras = {
  async initialize(gateway) {
    const client = new Client(info);
    await client.connect(new StdioClientTransport(gateway));
    return [client, (params, options) => client.callTool(params, undefined, options)];
  },
  async stateless(gateway) {
    const client = new NewClient(info, { versionNegotiation: { mode: { pin: "2026-07-28" } } });
    await client.connect(new NewTransport(gateway));
    return [client, (params, options) => client.callTool(params, options)];
  },
};

function scratch(t, connect) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "metamcp-")));
  const clients = [];
  t.after(async () => {
    await Promise.all(clients.map((client) => client.close()));
    rmSync(root, { recursive: true });
  });
  const write = (name, text) => {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), text);
  };
  const mcpServers = {
    fs: { command: "mcp-server-filesystem", args: [root] },
    everything: { command: "mcp-server-everything" },
    git: { command: "mcp-server-git" },
  };
  write(".mcp.json", JSON.stringify({ mcpServers }));
  write("docs/a.md", "hello");
  const run = (program, ...args) => execFileSync(program, args, { cwd: root, encoding: "utf8" });
  return {
    root,
    write,
    run,
    async serve(...args) {
      const [client, callTool] = await connect({ command: "metamcp", args, cwd: root });
      clients.push(client);
      // Once it has the list, the client holds each result to its tool's output schema.
      assert.equal((await client.listTools()).tools.length, 3);
      const found = await callTool({ name: "mcp_discover", arguments: { server: "nobody" } });
      assert.equal(found.structuredContent.error.code, "unknown_server");
      return (server, tool, args, options) =>
        callTool({ name: "mcp_call", arguments: { server, tool, args } }, options);
    },
    verified() {
      run("metamcp", "export-evidence");
      return JSON.parse(run("metamcp", "export-evidence", "--verify", "--json"));
    },
  };
}

for (const [era, connect] of Object.entries(eras)) {
  test(`${era}: reads work, a write needs the flag, and a policy confines reads`, async (t) => {
    const project = scratch(t, connect);
    const [inside, outside] = [join(project.root, "docs/a.md"), join(project.root, "new.txt")];
    project.run("git", "init", "-q");
    let call = await project.serve();
    assert.equal((await call("fs", "read_text_file", { path: inside })).content[0].text, "hello");
    assert.match((await call("git", "git_status", { repo_path: project.root })).content[0].text, /docs/);
    assert.match((await call("everything", "get-sum", { a: 2, b: 3 })).content[0].text, /5/);
    const denied = await call("fs", "write_file", { path: outside, content: "x" });
    assert.deepEqual([denied.structuredContent.error.code, existsSync(outside)], ["denied", false]);

    call = await project.serve("--allow-writes");
    await call("fs", "write_file", { path: outside, content: "x" });
    assert.equal(readFileSync(outside, "utf8"), "x");

    project.write("strict/args.cedarschema", "type Args = { path?: Path };");
    const confined = `context.args has path && context.args.path like "${project.root}/docs/*"`;
    project.write("strict/p.cedar", `permit (principal, action, resource in Server::"fs") when { ${confined} };`);
    call = await project.serve("--policies", "strict");
    assert.equal((await call("fs", "read_text_file", { path: inside })).content[0].text, "hello");
    assert.equal((await call("fs", "read_text_file", { path: outside })).structuredContent.error.code, "denied");
    assert.equal(project.verified().replayed, 7);
  });

  test(`${era}: a long operation shows progress and can be cancelled`, async (t) => {
    const project = scratch(t, connect);
    const call = await project.serve();
    const [cancel, seen] = [new AbortController(), []];
    const onprogress = ({ progress, total }) => seen.push([progress, total]) === 2 && cancel.abort();
    const long = { duration: 300, steps: 600 };
    await assert.rejects(
      call("everything", "trigger-long-running-operation", long, { onprogress, signal: cancel.signal }),
    );
    assert.deepEqual(seen.flat(), [1, 600, 2, 600]);

    await call("everything", "echo", { message: "still here" });
    const records = readFileSync(join(project.root, ".metamcp/ledger.jsonl"), "utf8").trim().split("\n");
    assert.deepEqual(
      records.flatMap((line) => JSON.parse(line).status ?? []),
      ["unknown", "ok"],
    );
    assert.equal(project.verified().open, 0);
  });
}
