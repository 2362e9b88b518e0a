// MCP servers with one handler for all tools.

import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { CallToolRequestSchema, type RequestId } from "@modelcontextprotocol/sdk/types.js";
import type { CallToolRequestParams, Result } from "@modelcontextprotocol/sdk/types.js";
import { SpanKind, type SpanOptions } from "@opentelemetry/api";

import { serveHttp } from "./loopback.js";

export type ToolHandler = (params: CallToolRequestParams, requestId: RequestId) => Promise<Result>;

export function newServer(handle: ToolHandler): Server {
  const server = new Server({ name: "example", version: "1.0.0" }, { capabilities: { tools: {} } });
  server.setRequestHandler(CallToolRequestSchema, ({ params }, { requestId }) => handle(params, requestId));
  return server;
}

/** Serves Streamable HTTP with no sessions, for which the SDK wants a new transport for each request. */
export async function serveMcp(handle: ToolHandler): Promise<URL> {
  // A server on stdio starts sooner without this module.
  const http = await import("@modelcontextprotocol/sdk/server/streamableHttp.js");
  return serveHttp(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end();
    const transport = new http.StreamableHTTPServerTransport({ enableJsonResponse: true });
    await newServer(handle).connect(transport);
    await transport.handleRequest(request, response);
  });
}

/** What OpenTelemetry's conventions ask of the span of a tool call. */
export function callSpan(requestId: RequestId, kind = SpanKind.SERVER): SpanOptions {
  return { kind, attributes: { "mcp.method.name": "tools/call", "jsonrpc.request.id": String(requestId) } };
}

export async function runTool({ name }: CallToolRequestParams): Promise<Result> {
  return { content: [{ type: "text", text: `${name} is done` }] };
}
