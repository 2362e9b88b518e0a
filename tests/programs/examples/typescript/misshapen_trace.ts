// A gateway records a span for each call that it passes on, and so does the server behind it.

import type { Client } from "@modelcontextprotocol/sdk/client/index.js";
import type { CallToolRequestParams } from "@modelcontextprotocol/sdk/types.js";
import { context, propagation } from "@opentelemetry/api";

import { findOrders } from "./gateway.js";
import { connectTools } from "./mcp_client.js";
import { serveMcp } from "./mcp_server.js";
import { pick, runPair } from "./program.js";
import { exportSpansAtEnd, inSpan, withFields } from "./telemetry.js";

function faulty(upstream: Client) {
  // begin faulty
  function forward(params: CallToolRequestParams) {
    return inSpan("gateway", () => {
      // params._meta still names the caller's span as the parent.
      return upstream.callTool(params);
    });
  }
  // end faulty
  return forward;
}

function fixed(upstream: Client) {
  // begin fixed
  function forward(params: CallToolRequestParams) {
    return inSpan("gateway", () => {
      const _meta = { ...params._meta };
      propagation.inject(context.active(), _meta);
      return upstream.callTool({ ...params, _meta });
    });
  }
  // end fixed
  return forward;
}

async function gateway() {
  const forward = pick(faulty, fixed)(await connectTools("--spans"));
  return serveMcp((params) => withFields(params._meta, () => forward(params)));
}

exportSpansAtEnd();
await runPair(gateway, findOrders);
