// Serves one session of the reference server "everything", whose own launcher listens on every interface.

import { randomUUID } from "node:crypto";
import http from "node:http";

import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createServer } from "@modelcontextprotocol/server-everything/dist/server/index.js";

const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
await createServer().server.connect(transport);

const listener = http.createServer((request, response) => transport.handleRequest(request, response));
listener.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${listener.address().port}/mcp`));
process.stdin.on("end", () => process.exit()).resume();
