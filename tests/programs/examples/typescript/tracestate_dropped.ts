// A gateway lets only some fields of `_meta` through.

import type { Client } from "@modelcontextprotocol/sdk/client/index.js";
import type { CallToolRequestParams } from "@modelcontextprotocol/sdk/types.js";

import { runGateway } from "./gateway.js";
import { pick } from "./program.js";
import { newCaller } from "./telemetry.js";

function faulty(upstream: Client) {
  // begin faulty
  const ALLOWED = ["traceparent", "baggage"];

  function forward({ _meta = {}, ...call }: CallToolRequestParams) {
    const fields = Object.entries(_meta).filter(([key]) => ALLOWED.includes(key));
    return upstream.callTool({ ...call, _meta: Object.fromEntries(fields) });
  }
  // end faulty
  return forward;
}

function fixed(upstream: Client) {
  // begin fixed
  const ALLOWED = ["traceparent", "tracestate", "baggage"];

  function forward({ _meta = {}, ...call }: CallToolRequestParams) {
    const fields = Object.entries(_meta).filter(([key]) => ALLOWED.includes(key));
    return upstream.callTool({ ...call, _meta: Object.fromEntries(fields) });
  }
  // end fixed
  return forward;
}

await runGateway(pick(faulty, fixed), { ...newCaller(), tracestate: "ot=th:8" });
