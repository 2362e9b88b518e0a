// Makes one call over HTTP/2, prints "paused", and makes two more once standard input closes.
// Each has its context in `_meta` and in a header, and is answered by an event stream.

import { once } from "node:events";
import http2 from "node:http2";
import { json, text } from "node:stream/consumers";

import { newTraceparent } from "./session.mjs";

const server = http2.createServer(async (request, response) => {
  const { id } = await json(request);
  response.setHeader("content-type", "text/event-stream");
  response.end(`data: ${JSON.stringify({ jsonrpc: "2.0", id, result: { content: [] } })}\n\n`);
});
await once(server.listen(0, "127.0.0.1"), "listening");
const connection = http2.connect(`http://127.0.0.1:${server.address().port}`);

async function call(id) {
  const traceparent = newTraceparent();
  const params = { name: "echo", arguments: {}, _meta: { traceparent } };
  const stream = connection.request({ ":method": "POST", ":path": "/mcp", traceparent });
  await text(stream.end(JSON.stringify({ jsonrpc: "2.0", id, method: "tools/call", params })));
}

await call(1);
console.log("paused");
await text(process.stdin);
await call(2);
await call(3);
connection.close();
server.close();
