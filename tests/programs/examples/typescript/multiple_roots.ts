// A job is stored, and a worker takes it up in the same trace. Run with `--strict`.

import { propagation, ROOT_CONTEXT, trace } from "@opentelemetry/api";
import { BasicTracerProvider, RandomIdGenerator } from "@opentelemetry/sdk-trace-node";

import { callTool, connectTools } from "./mcp_client.js";
import { pick, run } from "./program.js";
import { exportSpansAtEnd, inSpan, spanProcessors, traceFields } from "./telemetry.js";

function faulty() {
  // begin faulty
  function resume(stored: Record<string, string>, work: () => Promise<unknown>) {
    const idGenerator = new RandomIdGenerator();
    idGenerator.generateTraceId = () => stored.traceparent.split("-")[1]; // and no parent
    const tracer = new BasicTracerProvider({ idGenerator, spanProcessors }).getTracer("jobs");
    return tracer.startActiveSpan("resume", (span) => work().finally(() => span.end()));
  }
  // end faulty
  return resume;
}

function fixed() {
  // begin fixed
  function resume(stored: Record<string, string>, work: () => Promise<unknown>) {
    const parent = propagation.extract(ROOT_CONTEXT, stored);
    const tracer = trace.getTracer("jobs");
    return tracer.startActiveSpan("resume", {}, parent, (span) =>
      work().finally(() => span.end()));
  }
  // end fixed
  return resume;
}

exportSpansAtEnd();
await run(async () => {
  const tools = await connectTools();
  const stored = await inSpan("submit", async () => traceFields());
  await pick(faulty, fixed)()(stored, () => callTool(tools, "find_order", { id: "order-1041" }));
});
