// Makes one call over HTTP/2, prints "paused", and makes two more once standard input closes.
// Each has its context in `_meta` and in a header, and is answered by an event stream.
// With TEST_CERTIFICATES, the directory of the keys, it uses TLS.

import { once } from "node:events";
import { readFileSync } from "node:fs";
import http2 from "node:http2";
import { json, text } from "node:stream/consumers";

import { newTraceparent } from "./session.mjs";

const keys = process.env.TEST_CERTIFICATES;
const read = (name) => readFileSync(`${keys}/${name}`);
const server = keys ? http2.createSecureServer({ cert: read("server.pem"), key: read("server.key") }) : http2.createServer();
server.on("request", async (request, response) => {
  const { id } = await json(request);
  response.setHeader("content-type", "text/event-stream");
  response.end(`data: ${JSON.stringify({ jsonrpc: "2.0", id, result: { content: [] } })}\n\n`);
});
await once(server.listen(0, "127.0.0.1"), "listening");
const connection = http2.connect(`${keys ? "https" : "http"}://127.0.0.1:${server.address().port}`);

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
