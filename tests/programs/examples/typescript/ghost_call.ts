// A job renews its subscription when its session closes, from a callback of that session.

import type { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { context } from "@opentelemetry/api";

import { callTool, connectTools } from "./mcp_client.js";
import { deferred, pick, run } from "./program.js";
import { inSpan, traceFields } from "./telemetry.js";

function faulty(client: Client, onRenewed: () => void) {
  // begin faulty
  // The callback runs in the context in which the closed session was opened.
  client.onclose = async () => {
    const next = await connectTools();
    await next.callTool({ name: "watch_orders", _meta: traceFields() });
    onRenewed();
  };
  // end faulty
}

function fixed(client: Client, onRenewed: () => void) {
  // begin fixed
  client.onclose = context.bind(context.active(), async () => {
    const next = await connectTools();
    await next.callTool({ name: "watch_orders", _meta: traceFields() });
    onRenewed();
  });
  // end fixed
}

async function job() {
  const client = await connectTools();
  await callTool(client, "watch_orders", {});
  const renewed = deferred();
  pick(faulty, fixed)(client, renewed.resolve);
  await client.close();
  await renewed.promise;
}

await run(() => inSpan("job", job));
