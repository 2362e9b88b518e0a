// A server records a span for each tool call.

import type { CallToolRequestParams, RequestId } from "@modelcontextprotocol/sdk/types.js";
import { context, propagation, ROOT_CONTEXT, SpanKind } from "@opentelemetry/api";

import { findOrders } from "./gateway.js";
import { runTool, serveMcp } from "./mcp_server.js";
import { pick, runPair } from "./program.js";
import { exportSpansAtEnd, inSpan } from "./telemetry.js";

function faulty() {
  // begin faulty
  function onToolCall(params: CallToolRequestParams, id: RequestId) {
    const attributes = { "mcp.method.name": "tools/call", "jsonrpc.request.id": `${id}` };
    const options = { kind: SpanKind.SERVER, attributes };
    // Nothing has read params._meta, so this span starts a trace.
    return inSpan("tools/call", () => runTool(params), options);
  }
  // end faulty
  return onToolCall;
}

function fixed() {
  // begin fixed
  function onToolCall(params: CallToolRequestParams, id: RequestId) {
    const attributes = { "mcp.method.name": "tools/call", "jsonrpc.request.id": `${id}` };
    const options = { kind: SpanKind.SERVER, attributes };
    const parent = propagation.extract(ROOT_CONTEXT, params._meta ?? {});
    return context.with(parent, () => inSpan("tools/call", () => runTool(params), options));
  }
  // end fixed
  return onToolCall;
}

exportSpansAtEnd();
await runPair(() => serveMcp(pick(faulty, fixed)()), findOrders);
