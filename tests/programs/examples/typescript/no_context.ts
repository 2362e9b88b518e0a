// A traced job calls a tool.

import type { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { context, propagation } from "@opentelemetry/api";

import { connectTools } from "./mcp_client.js";
import { pick, run } from "./program.js";
import { inSpan } from "./telemetry.js";

function faulty(client: Client) {
  // begin faulty
  function findOrder(id: string) {
    // The SDK adds no context by itself.
    return client.callTool({ name: "find_order", arguments: { id } });
  }
  // end faulty
  return findOrder;
}

function fixed(client: Client) {
  // begin fixed
  function findOrder(id: string) {
    const _meta = {};
    propagation.inject(context.active(), _meta);
    return client.callTool({ name: "find_order", arguments: { id }, _meta });
  }
  // end fixed
  return findOrder;
}

await run(async () => {
  const findOrder = pick(faulty, fixed)(await connectTools());
  await inSpan("job", () => findOrder("order-1041"));
});
