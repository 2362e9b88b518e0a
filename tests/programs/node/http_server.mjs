// Serves one session of the reference server "everything", whose own launcher listens on every interface.
// Given a directory with `server.pem` and `server.key`, it serves HTTPS.

import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";

import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createServer } from "@modelcontextprotocol/server-everything/dist/server/index.js";

const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
await createServer().server.connect(transport);

const keys = process.argv[2];
const listener = keys
  ? https.createServer({ cert: readFileSync(`${keys}/server.pem`), key: readFileSync(`${keys}/server.key`) })
  : http.createServer();
listener.on("request", (request, response) => transport.handleRequest(request, response));
listener.listen(0, "127.0.0.1", () => console.log(`http${keys ? "s" : ""}://127.0.0.1:${listener.address().port}/mcp`));
process.stdin.on("end", () => process.exit()).resume();
