"""A backend that discards spans. correlator reads them on their way there."""

from contextlib import contextmanager

from harness import TIMEOUT, forked, provider
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from starlette.requests import Request
from starlette.responses import Response

from web import serve


async def discard(scope, receive, send):
    if scope["type"] == "http":
        await Request(scope, receive).body()
        await Response()(scope, receive, send)


@contextmanager
def exporting_spans():
    """Exports the spans of this process, and of the servers that it starts within the block."""
    with forked(serve, lambda _: discard) as url:
        processor = BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces", timeout=TIMEOUT))
        provider.add_span_processor(processor)
        yield processor
        provider.shutdown()
