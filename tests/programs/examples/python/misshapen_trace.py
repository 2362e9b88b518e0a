"""A proxy records a span, and passes on the parent id that it received."""

from harness import FAULTY, start_tracing, tracer
from opentelemetry import propagate
from opentelemetry.trace import SpanKind
from proxy import send_through
from span_sink import exporting_spans

if FAULTY:
    # begin faulty
    async def forward(upstream, headers, body):
        parent = propagate.extract(headers)
        with tracer.start_as_current_span("proxy", parent, SpanKind.SERVER):
            # The headers still name the caller's span, so the callee becomes a sibling.
            return await upstream.post("/", headers=headers, content=body)

    # end faulty
else:
    # begin fixed
    async def forward(upstream, headers, body):
        parent = propagate.extract(headers)
        with tracer.start_as_current_span("proxy", parent, SpanKind.SERVER):
            propagate.inject(headers)
            return await upstream.post("/", headers=headers, content=body)

    # end fixed


start_tracing()
with exporting_spans():
    send_through(forward)
