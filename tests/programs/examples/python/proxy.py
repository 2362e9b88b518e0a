"""An HTTP proxy before an A2A agent, where the context travels in headers alone."""

import asyncio

import httpx
from agents import connect, serve_agent
from harness import TIMEOUT, forked, tracer
from opentelemetry import propagate
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from tasks import send
from web import serve

CALLER = {"traceparent": f"00-{'5e' * 16}-{'7a' * 8}-01", "tracestate": "shop=eu1,billing=gold"}


async def serve_proxy(forward, agent_url):
    async def handle(request):
        headers = {name: value for name, value in request.headers.items() if name != "host"}
        reply = await forward(upstream, headers, await request.body())
        return Response(reply.content, reply.status_code, media_type="application/json")

    async with httpx.AsyncClient(base_url=agent_url, timeout=TIMEOUT) as upstream:
        await serve(lambda _: Starlette(routes=[Route("/", handle, methods=["POST"])]))


async def ask(url):
    async with connect(url) as agent:
        with tracer.start_as_current_span("question", propagate.extract(CALLER)):
            await send(agent, "Where is my order?")


def send_through(forward):
    """Sends the agent one message, which the proxy passes on with `forward(upstream, headers, body)`."""
    with forked(serve_agent) as agent_url, forked(serve_proxy, forward, agent_url) as proxy_url:
        asyncio.run(ask(proxy_url))
