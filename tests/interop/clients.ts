// The official TypeScript clients of both eras, able to show forms.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { Client as NewClient, StreamableHTTPClientTransport as NewHttp } from "@modelcontextprotocol/client";
import { StdioClientTransport as NewStdio } from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const info = { name: "interop", version: "1" };
const capabilities = { elicitation: { form: {} } };

export const eras = {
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

/** A client of `era`, connected to a new gateway in `root` until the test `t` ends. */
export async function connect(t, root, era, transport, onQuestion) {
  const { client, Stdio, Http } = eras[era](onQuestion);
  const gateway = { command: "metamcp", args: ["--allow-writes"], cwd: root };
  await client.connect(transport === "stdio" ? new Stdio(gateway) : new Http(await listening(t, root)));
  t.after(() => client.close());
  return client;
}
