// MCP clients that pass their context on correctly, and the servers that they call.

import assert from "node:assert";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import { type CallToolResult, isInitializeRequest } from "@modelcontextprotocol/sdk/types.js";

import { atEnd, forkServer } from "./program.js";
import { inSpan, traceFields } from "./telemetry.js";

export const TOOL_SERVER = fileURLToPath(new URL("tool_server.js", import.meta.url));

/** Opens a session in a span of its own. */
export async function connect(transport: Transport): Promise<Client> {
  // The SDK has no option for the `_meta` of `initialize`.
  const send = transport.send.bind(transport);
  transport.send = (message, options) => {
    if (isInitializeRequest(message)) message.params._meta = traceFields();
    return send(message, options);
  };
  const client = new Client({ name: "example", version: "1.0.0" });
  atEnd(() => client.close());
  await inSpan("connect", () => client.connect(transport));
  return client;
}

/** Calls a tool in a span of its own, and fails if the tool does. */
export function callTool(client: Client, name: string, args: Record<string, unknown>) {
  return inSpan(name, async () => {
    const result = await client.callTool({ name, arguments: args, _meta: traceFields() });
    assert(!result.isError, JSON.stringify(result));
    return result as CallToolResult;
  });
}

export function connectTools(...flags: string[]): Promise<Client> {
  return connect(new StdioClientTransport({ command: process.execPath, args: [TOOL_SERVER, ...flags] }));
}

export async function startHttpTools(): Promise<URL> {
  return (await forkServer(TOOL_SERVER, ["--http"])).url;
}

/** The reference memory server, with an empty store. */
export async function connectMemory(): Promise<Client> {
  const directory = await mkdtemp(join(tmpdir(), "memory-"));
  atEnd(() => rm(directory, { recursive: true }));
  const env = { MEMORY_FILE_PATH: join(directory, "memory.jsonl") };
  return connect(new StdioClientTransport({ command: "mcp-server-memory", env, stderr: "ignore" }));
}
