// A server asks its client for roots during a call, and closes the stream. It replays the request on the resumed one.

import assert from "node:assert";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import http from "node:http";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { ListRootsRequestSchema, ListRootsResultSchema } from "@modelcontextprotocol/sdk/types.js";

// It delivers at least once: a replay begins with the last event that the client had.
const events = [];
const eventStore = {
  storeEvent: async (stream, message) => String(events.push({ stream, message }) - 1),
  async replayEventsAfter(last, { send }) {
    const { stream } = events[last];
    for (const [id, event] of events.entries()) {
      if (id >= last && event.stream === stream) await send(String(id), event.message);
    }
    return stream;
  },
};

let closeStream;
const server = new McpServer({ name: "tools", version: "1" });
server.registerTool("ask", {}, async (extra) => {
  closeStream = extra.closeSSEStream;
  await extra.sendRequest({ method: "roots/list" }, ListRootsResultSchema);
  return { content: [] };
});
const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, eventStore, retryInterval: 20 });
await server.connect(transport);
const listener = http.createServer((request, response) => transport.handleRequest(request, response));
await once(listener.listen(0, "127.0.0.1"), "listening");

let deliveries = 0;
const client = new Client({ name: "agent", version: "1" }, { capabilities: { roots: {} } });
client.setRequestHandler(ListRootsRequestSchema, () => {
  if (++deliveries > 1) return { roots: [] };
  closeStream();
  return new Promise(() => {});
});
await client.connect(new StreamableHTTPClientTransport(new URL(`http://127.0.0.1:${listener.address().port}/mcp`)));
await client.callTool({ name: "ask" });
assert.equal(deliveries, 2);
process.exit();
