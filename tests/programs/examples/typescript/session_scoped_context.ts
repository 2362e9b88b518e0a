// A gateway opens one upstream session as it starts, and sends its context in HTTP headers.

import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { context, propagation } from "@opentelemetry/api";

import { findOrders } from "./gateway.js";
import { connect, startHttpTools } from "./mcp_client.js";
import { serveMcp } from "./mcp_server.js";
import { pick, runPair } from "./program.js";
import { inSpan, withFields } from "./telemetry.js";

function faulty(url: URL) {
  // begin faulty
  const headers: Record<string, string> = {};
  propagation.inject(context.active(), headers); // once, for the whole session
  const transport = new StreamableHTTPClientTransport(url, { requestInit: { headers } });
  // end faulty
  return transport;
}

function fixed(url: URL) {
  // begin fixed
  const transport = new StreamableHTTPClientTransport(url, {
    fetch(input, init) {
      const headers = Object.fromEntries(new Headers(init?.headers));
      propagation.inject(context.active(), headers);
      return fetch(input, { ...init, headers });
    },
  });
  // end fixed
  return transport;
}

async function gateway() {
  const url = await startHttpTools();
  const upstream = await inSpan("start-up", () => connect(pick(faulty, fixed)(url)));
  return serveMcp(({ _meta, ...call }) => withFields(_meta, () => upstream.callTool(call)));
}

await runPair(gateway, findOrders);
