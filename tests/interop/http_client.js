// Drives the gateway at argv[2] with an official TypeScript client, and prints what it saw.
// argv[3] is `sdk` for version 1 of the SDK, or else the revision that version 2 must use.

const [url, era] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport } =
  era === "sdk"
    ? {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      }
    : await import("@modelcontextprotocol/client");

const client = new Client({ name: "typescript", version: era }, { versionNegotiation: { mode: { pin: era } } });
await client.connect(new StreamableHTTPClientTransport(new URL(url)));

function call(act, options) {
  const params = { name: "mcp_call", arguments: { server: "a", tool: "read", args: { act } } };
  return era === "sdk" ? client.callTool(params, undefined, options) : client.callTool(params, options);
}

const tools = (await client.listTools()).tools.map((tool) => tool.name);
const stop = new AbortController();
const stopping = { signal: stop.signal, onprogress: () => stop.abort("enough") };
const stopped = await call({ progress: ["begun"], silent: true }, stopping).catch(() => stop.signal.aborted);
const progress = [];
const result = await call({ progress: ["one", "two"], sleepMs: 500 }, { onprogress: (it) => progress.push(it.message) });
console.log("saw", JSON.stringify({ tools, stopped, progress, text: result.content[0].text }));
// Closing the client could drop a cancellation that is still on its way, so the test ends this process.
setInterval(() => {}, 1000);
