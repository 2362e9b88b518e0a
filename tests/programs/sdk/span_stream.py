"""Exports batches of spans from four threads, with the official exporter, until standard input closes.

It prints `acknowledged` or `refused` and the id, for each span.
"""

import os
import sys
from threading import Event, Thread

from opentelemetry.sdk.trace.export import SpanExportResult

from telemetry import otlp_exporter, tracer

stop = Event()


def stream(exporter):
    while not stop.is_set():
        spans = [tracer.start_span("step") for _ in range(5)]
        for span in spans:
            span.end()
        outcome = "acknowledged" if exporter.export(spans) is SpanExportResult.SUCCESS else "refused"
        for span in spans:
            os.write(1, f"{outcome} {span.get_span_context().span_id:016x}\n".encode())


for _ in range(4):
    Thread(target=stream, args=[otlp_exporter()]).start()
sys.stdin.read()
stop.set()
