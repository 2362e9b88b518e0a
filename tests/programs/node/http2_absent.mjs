// Makes calls on one HTTP/2 connection, and twice prints "paused" and waits for a line. The call between the pauses
// puts its context in the table of headers, and the later ones refer to it there.

import { once } from "node:events";
import http2 from "node:http2";
import { createInterface } from "node:readline";
import { json, text } from "node:stream/consumers";

import { newTraceparent } from "./session.mjs";

const server = http2.createServer(async (request, response) => {
  const { id } = await json(request);
  response.setHeader("content-type", "application/json");
  response.end(JSON.stringify({ jsonrpc: "2.0", id, result: { content: [] } }));
});
await once(server.listen(0, "127.0.0.1"), "listening");
const connection = http2.connect(`http://127.0.0.1:${server.address().port}`);
const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

async function call(id, traceparent) {
  const params = { name: "echo", arguments: {}, _meta: { traceparent } };
  const stream = connection.request({ ":method": "POST", ":path": "/mcp", traceparent });
  await text(stream.end(JSON.stringify({ jsonrpc: "2.0", id, method: "tools/call", params })));
}

async function pause() {
  console.log("paused");
  await lines.next();
}

await call(1, newTraceparent());
await call(2, newTraceparent());
await pause();
const repeated = newTraceparent();
await call(3, repeated);
await pause();
for (const id of [4, 5, 6]) await call(id, repeated);
connection.close();
server.close();
