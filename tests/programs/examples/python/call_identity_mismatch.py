"""A client sends two messages at once, and puts each one's context into headers that both share."""

import asyncio

import httpx
from agents import connect, send_message, serve_agent, user_message
from harness import FAULTY, TIMEOUT, forked, start_tracing, tracer
from opentelemetry import propagate
from opentelemetry.trace import SpanKind
from span_sink import exporting_spans

if FAULTY:
    # begin faulty
    async def send(agent, message):
        call = {"a2a.method.name": "SendMessage", "a2a.message.id": message.message_id}
        with tracer.start_as_current_span("send", kind=SpanKind.CLIENT, attributes=call):
            # The next call overwrites the HTTP client's headers while this one waits.
            propagate.inject(http.headers)
            await rate_limit.wait()
            return await send_message(agent, message)

    # end faulty
else:
    # begin fixed
    async def send(agent, message):
        call = {"a2a.method.name": "SendMessage", "a2a.message.id": message.message_id}
        with tracer.start_as_current_span("send", kind=SpanKind.CLIENT, attributes=call):
            propagate.inject(headers := {})
            await rate_limit.wait()
            return await send_message(agent, message, headers)

    # end fixed


QUESTIONS = ["Where is my order?", "Where is my refund?"]

http = httpx.AsyncClient(timeout=TIMEOUT)
# It holds each call until the other has come.
rate_limit = asyncio.Barrier(len(QUESTIONS))


async def ask_at_once(url):
    async with connect(url, http) as agent:
        with tracer.start_as_current_span("questions"):
            await asyncio.gather(*(send(agent, user_message(text)) for text in QUESTIONS))


start_tracing()
with exporting_spans(), forked(serve_agent) as url:
    asyncio.run(ask_at_once(url))
