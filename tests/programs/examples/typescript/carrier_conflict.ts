// A client has its context in `_meta`, and also traces the HTTP requests that carry its calls.

import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { FetchLike } from "@modelcontextprotocol/sdk/shared/transport.js";
import { context, propagation, SpanKind } from "@opentelemetry/api";

import { callTool, connect, startHttpTools } from "./mcp_client.js";
import { pick, run } from "./program.js";
import { inSpan } from "./telemetry.js";

function faulty(url: URL) {
  // begin faulty
  const tracedFetch: FetchLike = (input, init) =>
    inSpan("HTTP", () => {
      const headers = Object.fromEntries(new Headers(init?.headers));
      propagation.inject(context.active(), headers);
      return fetch(input, { ...init, headers });
    }, { kind: SpanKind.CLIENT, root: true }); // another trace than that of _meta

  const transport = new StreamableHTTPClientTransport(url, { fetch: tracedFetch });
  // end faulty
  return transport;
}

function fixed(url: URL) {
  // begin fixed
  const tracedFetch: FetchLike = (input, init) =>
    inSpan("HTTP", () => {
      const headers = Object.fromEntries(new Headers(init?.headers));
      propagation.inject(context.active(), headers);
      return fetch(input, { ...init, headers });
    }, { kind: SpanKind.CLIENT });

  const transport = new StreamableHTTPClientTransport(url, { fetch: tracedFetch });
  // end fixed
  return transport;
}

await run(async () => {
  const tools = await connect(pick(faulty, fixed)(await startHttpTools()));
  await callTool(tools, "find_order", { id: "order-1041" });
});
