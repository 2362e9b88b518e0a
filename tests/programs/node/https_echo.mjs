// Answers every tool call over HTTPS, keeps connections open, and prints its port.

import { readFileSync } from "node:fs";
import https from "node:https";
import { json } from "node:stream/consumers";

const read = (name) => readFileSync(`${process.env.TEST_CERTIFICATES}/${name}`);
const server = https.createServer({ cert: read("server.pem"), key: read("server.key") }, async (request, response) => {
  const { id } = await json(request);
  response.setHeader("content-type", "application/json");
  response.end(JSON.stringify({ result: { content: [] }, jsonrpc: "2.0", id }));
});
server.keepAliveTimeout = 0;
server.listen(0, "127.0.0.1", () => console.log(`${server.address().port}`));
process.stdin.on("end", () => process.exit()).resume();
