// A gateway is started with `TRACEPARENT`, as under a traced deployment.

import type { Client } from "@modelcontextprotocol/sdk/client/index.js";
import type { CallToolRequestParams } from "@modelcontextprotocol/sdk/types.js";
import { context, propagation, ROOT_CONTEXT } from "@opentelemetry/api";

import { findOrders } from "./gateway.js";
import { callTool, connectTools } from "./mcp_client.js";
import { serveMcp } from "./mcp_server.js";
import { pick, runPair } from "./program.js";
import { newCaller } from "./telemetry.js";

function faulty(upstream: Client) {
  // begin faulty
  function onToolCall({ name, arguments: args = {} }: CallToolRequestParams) {
    const carrier = { traceparent: process.env.TRACEPARENT }; // the same for every call
    const parent = propagation.extract(ROOT_CONTEXT, carrier);
    return context.with(parent, () => callTool(upstream, name, args));
  }
  // end faulty
  return onToolCall;
}

function fixed(upstream: Client) {
  // begin fixed
  function onToolCall({ name, arguments: args = {}, _meta }: CallToolRequestParams) {
    const parent = propagation.extract(ROOT_CONTEXT, _meta ?? {});
    return context.with(parent, () => callTool(upstream, name, args));
  }
  // end fixed
  return onToolCall;
}

const gateway = async () => serveMcp(pick(faulty, fixed)(await connectTools()));
await runPair(gateway, findOrders, { TRACEPARENT: newCaller().traceparent });
