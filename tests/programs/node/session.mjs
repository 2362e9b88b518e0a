// Opens a session with the reference server "everything", through the official Node SDK.

import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

export function newTraceparent() {
  return `00-${randomBytes(16).toString("hex")}-${randomBytes(8).toString("hex")}-01`;
}

function overStdio() {
  const transport = new StdioClientTransport({ command: "mcp-server-everything", stderr: "ignore" });
  return { transport, close: () => transport.close() };
}

async function overHttp() {
  const program = fileURLToPath(new URL("http_server.mjs", import.meta.url));
  const server = spawn(process.execPath, [program], { stdio: ["pipe", "pipe", "inherit"] });
  const [url] = await once(createInterface(server.stdout), "line");
  const transport = new StreamableHTTPClientTransport(new URL(url));
  async function close() {
    await transport.terminateSession();
    await transport.close();
    server.stdin.end();
    await once(server, "exit");
  }
  return { transport, close };
}

function atUrl(url) {
  const transport = new StreamableHTTPClientTransport(new URL(url));
  return { transport, close: () => transport.terminateSession().then(() => transport.close()) };
}

// The SDK sends no context itself, so each request gets `traceparent()` on its way out.
export async function withSession(kind, traceparent, work) {
  const { transport, close } = await ({ stdio: overStdio, http: overHttp }[kind] ?? atUrl)(kind);
  const send = transport.send.bind(transport);
  transport.send = (message, options) => {
    if (message.method && "id" in message) {
      message.params = { ...message.params, _meta: { ...message.params?._meta, traceparent: traceparent() } };
    }
    return send(message, options);
  };
  const client = new Client({ name: "agent", version: "1" });
  await client.connect(transport);
  await work(client);
  await close();
}
