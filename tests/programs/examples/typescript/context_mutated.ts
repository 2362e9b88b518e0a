// A gateway that records no span passes on a context that is not sampled.

import type { Client } from "@modelcontextprotocol/sdk/client/index.js";
import type { CallToolRequestParams } from "@modelcontextprotocol/sdk/types.js";
import { propagation, ROOT_CONTEXT, trace } from "@opentelemetry/api";

import { runGateway } from "./gateway.js";
import { pick } from "./program.js";
import { newCaller } from "./telemetry.js";

function faulty(upstream: Client) {
  // begin faulty
  function forward(params: CallToolRequestParams) {
    const received = propagation.extract(ROOT_CONTEXT, params._meta ?? {});
    const ids = trace.getSpanContext(received);
    const _meta = ids && { traceparent: `00-${ids.traceId}-${ids.spanId}-01` }; // always 01
    return upstream.callTool({ ...params, _meta });
  }
  // end faulty
  return forward;
}

function fixed(upstream: Client) {
  // begin fixed
  function forward(params: CallToolRequestParams) {
    const received = propagation.extract(ROOT_CONTEXT, params._meta ?? {});
    const _meta = {};
    propagation.inject(received, _meta);
    return upstream.callTool({ ...params, _meta });
  }
  // end fixed
  return forward;
}

await runGateway(pick(faulty, fixed), newCaller("00"));
