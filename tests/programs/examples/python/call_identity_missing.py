"""An MCP server traces requests with a middleware of its own, which does not record their ids."""

import asyncio

from harness import FAULTY, start_tracing, tracer
from opentelemetry import propagate
from opentelemetry.trace import SpanKind
from span_sink import exporting_spans

from orders import ask_in_turn, order_server

if FAULTY:
    # begin faulty
    async def trace_request(ctx, call_next):
        """An MCP server's middleware."""
        # This says what kind of call it is, and not which.
        call = {"mcp.method.name": ctx.method}
        parent = propagate.extract(ctx.meta or {})
        with tracer.start_as_current_span(ctx.method, parent, SpanKind.SERVER, call):
            return await call_next(ctx)

    # end faulty
else:
    # begin fixed
    async def trace_request(ctx, call_next):
        """An MCP server's middleware."""
        call = {"mcp.method.name": ctx.method}
        if ctx.request_id is not None:
            call["jsonrpc.request.id"] = str(ctx.request_id)
        parent = propagate.extract(ctx.meta or {})
        with tracer.start_as_current_span(ctx.method, parent, SpanKind.SERVER, call):
            return await call_next(ctx)

    # end fixed


start_tracing()
with exporting_spans(), order_server(trace_request) as url:
    asyncio.run(ask_in_turn(url))
