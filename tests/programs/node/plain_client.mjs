// Runs two jobs of one tool call each, on the SDK as it comes.
// Usage: plain_client.mjs [meta]

import assert from "node:assert";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

import { newTraceparent } from "./session.mjs";

const client = new Client({ name: "agent", version: "1" });
await client.connect(new StdioClientTransport({ command: "mcp-server-everything", stderr: "ignore" }));
for (let job = 0; job < 2; job++) {
  const context = process.argv[2] === "meta" ? { _meta: { traceparent: newTraceparent() } } : {};
  const result = await client.callTool({ name: "echo", arguments: { message: "hello" }, ...context });
  assert(!result.isError);
}
await client.close();
