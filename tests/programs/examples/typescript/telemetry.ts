// OpenTelemetry, with its default propagators for W3C trace context and baggage.

import assert from "node:assert";
import { randomBytes } from "node:crypto";

import { context, propagation, ROOT_CONTEXT, type SpanOptions, trace } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";

import { serveHttp } from "./loopback.js";
import { atEnd, deferred } from "./program.js";

const finished = new InMemorySpanExporter();
export const spanProcessors = [new SimpleSpanProcessor(finished)];
new NodeTracerProvider({ spanProcessors }).register();
const tracer = trace.getTracer("examples");

/** Runs `work` in a new span, which ends with it. */
export function inSpan<T>(name: string, work: () => Promise<T>, options: SpanOptions = {}): Promise<T> {
  return tracer.startActiveSpan(name, options, (span) => work().finally(() => span.end()));
}

/** The active context, as fields for `_meta` or for headers. */
export function traceFields(): Record<string, string> {
  const fields = {};
  propagation.inject(context.active(), fields);
  return fields;
}

/** Runs `work` in the context that `_meta` or headers brought. */
export function withFields<T>(fields: object | undefined, work: () => T): T {
  return context.with(propagation.extract(ROOT_CONTEXT, fields ?? {}), work);
}

/** The fields of a caller in a new trace. */
export function newCaller(flags = "01"): { traceparent: string } {
  return { traceparent: `00-${randomBytes(16).toString("hex")}-${randomBytes(8).toString("hex")}-${flags}` };
}

/** Sends this process's spans over OTLP when it ends. correlator reads them on their way to a sink. */
export function exportSpansAtEnd(): void {
  atEnd(async () => {
    // Most examples export nothing, and start sooner without this module.
    const { OTLPTraceExporter } = await import("@opentelemetry/exporter-trace-otlp-http");
    const sink = await serveHttp((request, response) => request.resume().on("end", () => response.end("{}")));
    const exporter = new OTLPTraceExporter({ url: new URL("v1/traces", sink).href });
    const failure = deferred<Error | undefined>();
    exporter.export(finished.getFinishedSpans(), ({ error }) => failure.resolve(error));
    assert.ifError(await failure.promise);
    await exporter.shutdown();
  });
}
