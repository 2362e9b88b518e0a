// A job makes three calls at once, to a server that queues what comes while it is busy. The rule is for
// calls whose wire is not seen, so these go over a transport in memory.

import { InMemoryTransport } from "@modelcontextprotocol/sdk/inMemory.js";
import type { Result } from "@modelcontextprotocol/sdk/types.js";
import { context, SpanKind } from "@opentelemetry/api";

import { connect } from "./mcp_client.js";
import { callSpan, newServer, runTool } from "./mcp_server.js";
import { pick, run } from "./program.js";
import { Queue } from "./queue.js";
import { exportSpansAtEnd, inSpan, traceFields, withFields } from "./telemetry.js";

const backlog = new Queue();

function faulty() {
  // begin faulty
  let running = 0;

  function admit(serveCall: () => Promise<Result>) {
    if (running > 0) return backlog.add(serveCall); // runs outside its caller's context
    running++;
    return serveCall().finally(() => running--);
  }
  // end faulty
  return admit;
}

function fixed() {
  // begin fixed
  let running = 0;

  function admit(serveCall: () => Promise<Result>) {
    if (running > 0) return backlog.add(context.bind(context.active(), serveCall));
    running++;
    return serveCall().finally(() => running--);
  }
  // end fixed
  return admit;
}

exportSpansAtEnd();
await run(async () => {
  void backlog.start();
  const admit = pick(faulty, fixed)();
  const server = newServer((params, id) => {
    const serveCall = () => inSpan("tools/call", () => runTool(params), callSpan(id));
    return withFields(params._meta, () => admit(serveCall));
  });
  const [near, far] = InMemoryTransport.createLinkedPair();
  await server.connect(far);
  const client = await connect(near);

  // The client numbers its requests in order, and `initialize` had 0.
  const call = (name: string, index: number) => {
    const options = callSpan(index + 1, SpanKind.CLIENT);
    return inSpan("tools/call", () => client.callTool({ name, _meta: traceFields() }), options);
  };
  await inSpan("job", () => Promise.all(["find_flight", "find_hotel", "find_car"].map(call)));
});
