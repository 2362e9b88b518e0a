// Runs two jobs of one tool call each, on the SDK as it comes.
// Usage: plain_client.mjs [meta]

import assert from "node:assert";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { context, propagation, trace } from "@opentelemetry/api";
import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";

new NodeTracerProvider().register();
const client = new Client({ name: "agent", version: "1" });
await client.connect(new StdioClientTransport({ command: "mcp-server-everything", stderr: "ignore" }));
for (let job = 0; job < 2; job++) {
  await trace.getTracer("agent").startActiveSpan("job", async (span) => {
    const _meta = {};
    if (process.argv[2] === "meta") propagation.inject(context.active(), _meta);
    const result = await client.callTool({ name: "echo", arguments: { message: "hello" }, _meta });
    assert(!result.isError);
    span.end();
  });
}
await client.close();
