// A gateway sends the requests of two clients over one upstream session. Each client counts its ids from 1.

import assert from "node:assert";

import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import { isJSONRPCResultResponse, type JSONRPCRequest } from "@modelcontextprotocol/sdk/types.js";
import type { JSONRPCResultResponse, RequestId } from "@modelcontextprotocol/sdk/types.js";

import { connectTools } from "./mcp_client.js";
import { deferred, pick, run } from "./program.js";
import { inSpan, traceFields } from "./telemetry.js";

type Reply = (response: JSONRPCResultResponse) => void;

const waiting = new Map<RequestId, Reply>();

function faulty(upstream: Transport) {
  // begin faulty
  function forward(request: JSONRPCRequest, reply: Reply) {
    waiting.set(request.id, reply); // another client may have the same id open
    return upstream.send(request);
  }
  // end faulty
  return forward;
}

function fixed(upstream: Transport) {
  // begin fixed
  let lastId = 0;

  function forward(request: JSONRPCRequest, reply: Reply) {
    const id = ++lastId;
    waiting.set(id, (response) => reply({ ...response, id: request.id }));
    return upstream.send({ ...request, id });
  }
  // end fixed
  return forward;
}

await run(async () => {
  const { transport } = await connectTools("--in-pairs");
  assert(transport);
  transport.onmessage = (response) => {
    if (isJSONRPCResultResponse(response)) waiting.get(response.id)?.(response);
  };

  // Replies are counted together, since one client may get both.
  const answered = deferred();
  let replies = 0;
  const reply = () => ++replies === 2 && answered.resolve();
  const forward = pick(faulty, fixed)(transport);
  for (const id of ["order-1041", "order-2753"]) {
    await inSpan("client", () => {
      const params = { name: "find_order", arguments: { id }, _meta: traceFields() };
      return forward({ jsonrpc: "2.0", id: 1, method: "tools/call", params }, reply);
    });
  }
  await answered.promise;
});
