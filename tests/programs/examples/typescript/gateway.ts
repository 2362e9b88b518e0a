// An MCP client, and the server or gateway under test.

import type { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

import { callTool, connect, connectTools } from "./mcp_client.js";
import { serveMcp, type ToolHandler } from "./mcp_server.js";
import { runPair, type ServerProcess } from "./program.js";
import { withFields } from "./telemetry.js";

/** Makes two calls. Each has a trace of its own, unless `fields` name one. */
export async function findOrders({ url }: ServerProcess, fields = {}): Promise<void> {
  const client = await connect(new StreamableHTTPClientTransport(url));
  for (const id of ["order-1041", "order-2753"]) {
    await withFields(fields, () => callTool(client, "find_order", { id }));
  }
}

/** Calls the tool server through a gateway, whose handler `build` makes. */
export function runGateway(build: (upstream: Client) => ToolHandler, fields = {}): Promise<void> {
  return runPair(
    async () => serveMcp(build(await connectTools())),
    (gateway) => findOrders(gateway, fields),
  );
}
