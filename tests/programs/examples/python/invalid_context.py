"""A client formats its `traceparent` by hand."""

import asyncio

import httpx
from agents import connect, send_message, serve_agent, user_message
from harness import FAULTY, TIMEOUT, forked, start_tracing, tracer
from opentelemetry import propagate, trace

if FAULTY:
    # begin faulty
    def trace_headers():
        span = trace.get_current_span().get_span_context()
        # The ids are integers, so this writes them in decimal.
        return {"traceparent": f"00-{span.trace_id}-{span.span_id}-01"}

    # end faulty
else:
    # begin fixed
    def trace_headers():
        headers = {}
        propagate.inject(headers)
        return headers

    # end fixed


async def ask(url):
    async with connect(url, httpx.AsyncClient(timeout=TIMEOUT)) as agent:
        with tracer.start_as_current_span("question"):
            await send_message(agent, user_message("Where is my order?"), trace_headers())


start_tracing()
with forked(serve_agent) as url:
    asyncio.run(ask(url))
