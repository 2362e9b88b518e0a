// A gateway builds the upstream call anew.

import type { Client } from "@modelcontextprotocol/sdk/client/index.js";
import type { CallToolRequestParams } from "@modelcontextprotocol/sdk/types.js";
import { propagation, ROOT_CONTEXT } from "@opentelemetry/api";

import { runGateway } from "./gateway.js";
import { pick } from "./program.js";

function faulty(upstream: Client) {
  // begin faulty
  function forward(params: CallToolRequestParams) {
    // The context came in params._meta, which is left behind.
    return upstream.callTool({ name: params.name, arguments: params.arguments });
  }
  // end faulty
  return forward;
}

function fixed(upstream: Client) {
  // begin fixed
  function forward(params: CallToolRequestParams) {
    const _meta = {};
    propagation.inject(propagation.extract(ROOT_CONTEXT, params._meta ?? {}), _meta);
    return upstream.callTool({ name: params.name, arguments: params.arguments, _meta });
  }
  // end fixed
  return forward;
}

await runGateway(pick(faulty, fixed));
