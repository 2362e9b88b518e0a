"""OpenTelemetry as an application sets it up, for either generation of the MCP SDK."""

import json
import os
from importlib.metadata import version

from opentelemetry import propagate, trace
from opentelemetry.instrumentation import httpx
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

MCP_1 = version("mcp").startswith("1.")

provider = TracerProvider()
tracer = provider.get_tracer("application")


def otlp_exporter():
    """The official exporter, as the standard variables configure it."""
    if os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL") == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
    else:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    return OTLPSpanExporter()


EXPORTS = os.environ.get("OTEL_TRACES_EXPORTER") == "otlp"
if EXPORTS:
    provider.add_span_processor(BatchSpanProcessor(otlp_exporter()))
if "A2A_SPANS" in os.environ:
    from a2a import plugins
    from a2a.plugins.otel import OpenTelemetryPlugin

    plugins.set_global(plugins.sequential(OpenTelemetryPlugin(provider)))


def add_options(parser):
    parser.add_argument("--meta", action="store_true", help="send context in `_meta`; mcp 2.x always does")
    parser.add_argument("--header", action="store_true", help="send context in HTTP headers")
    parser.add_argument(
        "--pass-through",
        action="store_true",
        help="give mcp 2.x no tracer, so that it sends its caller's context unchanged, as 1.x does",
    )


def instrument(options):
    if not options.pass_through:
        trace.set_tracer_provider(provider)
    if options.meta and MCP_1:
        from openinference.instrumentation.mcp import MCPInstrumentor

        MCPInstrumentor().instrument()
    if options.header:
        instrumentor = httpx.HTTPXClientInstrumentor if MCP_1 else httpx.HTTPX2ClientInstrumentor
        instrumentor().instrument(tracer_provider=provider)


def inherited_context():
    """The context that this process was started with, which may be empty."""
    if "JOB_CONTEXT" in os.environ:
        return propagate.extract(json.loads(os.environ["JOB_CONTEXT"]))
    names = ["TRACEPARENT", "TRACESTATE"]
    return propagate.extract({name.lower(): os.environ[name] for name in names if name in os.environ})


def startup_span():
    """The span to open sessions under: the inherited one itself, or else a new root."""
    inherited = trace.get_current_span(inherited_context())
    return inherited if inherited.get_span_context().is_valid else tracer.start_span("start-up")
