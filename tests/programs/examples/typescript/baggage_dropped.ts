// A gateway continues its caller's trace, in which the baggage names a tenant.

import type { Client } from "@modelcontextprotocol/sdk/client/index.js";
import type { CallToolRequestParams } from "@modelcontextprotocol/sdk/types.js";
import { context, propagation, ROOT_CONTEXT, trace } from "@opentelemetry/api";

import { runGateway } from "./gateway.js";
import { callTool } from "./mcp_client.js";
import { pick } from "./program.js";

function faulty(upstream: Client) {
  // begin faulty
  function onToolCall({ name, arguments: args = {}, _meta }: CallToolRequestParams) {
    const received = propagation.extract(ROOT_CONTEXT, _meta ?? {});
    const span = trace.getSpan(received); // the span alone, without the baggage
    const parent = span ? trace.setSpan(ROOT_CONTEXT, span) : ROOT_CONTEXT;
    return context.with(parent, () => callTool(upstream, name, args));
  }
  // end faulty
  return onToolCall;
}

function fixed(upstream: Client) {
  // begin fixed
  function onToolCall({ name, arguments: args = {}, _meta }: CallToolRequestParams) {
    const received = propagation.extract(ROOT_CONTEXT, _meta ?? {});
    return context.with(received, () => callTool(upstream, name, args));
  }
  // end fixed
  return onToolCall;
}

await runGateway(pick(faulty, fixed), { baggage: "tenant=acme" });
