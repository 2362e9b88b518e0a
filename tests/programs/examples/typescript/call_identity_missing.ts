// A server records a span for each tool call, in its caller's trace.

import type { CallToolRequestParams, RequestId } from "@modelcontextprotocol/sdk/types.js";
import { SpanKind } from "@opentelemetry/api";

import { findOrders } from "./gateway.js";
import { runTool, serveMcp } from "./mcp_server.js";
import { pick, runPair } from "./program.js";
import { exportSpansAtEnd, inSpan, withFields } from "./telemetry.js";

function faulty() {
  // begin faulty
  function onToolCall(params: CallToolRequestParams, requestId: RequestId) {
    const attributes = {
      "mcp.method.name": "tools/call",
    };
    return inSpan("tools/call", () => runTool(params), { kind: SpanKind.SERVER, attributes });
  }
  // end faulty
  return onToolCall;
}

function fixed() {
  // begin fixed
  function onToolCall(params: CallToolRequestParams, requestId: RequestId) {
    const attributes = {
      "mcp.method.name": "tools/call",
      "jsonrpc.request.id": String(requestId),
    };
    return inSpan("tools/call", () => runTool(params), { kind: SpanKind.SERVER, attributes });
  }
  // end fixed
  return onToolCall;
}

const onToolCall = pick(faulty, fixed)();
exportSpansAtEnd();
await runPair(() => serveMcp((call, id) => withFields(call._meta, () => onToolCall(call, id))), findOrders);
