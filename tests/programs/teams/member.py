"""What the agents of a team have in common, whatever their framework: options, tracing and serving.

The first line of standard input is the URL of the agent to delegate to, or empty for the one that has the
memory server. So all agents can load their frameworks at once.
"""

import argparse
import asyncio
import logging
import sys
import warnings

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import web

parser = argparse.ArgumentParser()
parser.add_argument("--model", required=True)
parser.add_argument("--store", required=True)
parser.add_argument("--forward", action="store_true", help="pass a cancel on")
parser.add_argument("--tracing", choices=["none", "context", "spans"], required=True)
options = parser.parse_args()
warnings.simplefilter("ignore")
logging.disable(logging.CRITICAL)

if options.tracing != "none":
    provider = TracerProvider()
    trace.set_tracer_provider(provider)
    HTTPXClientInstrumentor().instrument()
    if options.tracing == "spans":
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{options.model}/v1/traces")))


def next_agent():
    return sys.stdin.readline().strip()


def serve(app_at):
    wrap = OpenTelemetryMiddleware if options.tracing != "none" else lambda app: app
    asyncio.run(web.serve(lambda url: wrap(app_at(url))))
