"""Makes ten rounds of three calls at once, over connections that it opened before a pause. Needs mcp 1.x."""

import asyncio
import sys

import httpx
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client
from opentelemetry import propagate

import sessions
import telemetry

ports = set()


async def note_port(response):
    if response.request.method == "POST":
        ports.add(response.extensions["network_stream"].get_extra_info("client_addr")[1])


async def job(session):
    with telemetry.tracer.start_as_current_span("job"):
        propagate.inject(meta := {})
        await sessions.call(session, meta=meta)


async def main():
    limits = httpx.Limits(keepalive_expiry=None)
    async with (
        httpx.AsyncClient(limits=limits, timeout=60, event_hooks={"response": [note_port]}) as client,
        streamable_http_client(f"{sys.argv[1]}/mcp", http_client=client) as (reader, writer, _),
        ClientSession(reader, writer) as session,
    ):
        await session.initialize()
        await session.list_tools()
        await asyncio.gather(*(job(session) for _ in range(3)))
        older = ports.copy()
        print("paused", flush=True)
        await asyncio.to_thread(sys.stdin.readline)
        ports.clear()
        for _ in range(10):
            await asyncio.gather(*(job(session) for _ in range(3)))
        assert ports & older, "no call used an older connection"


asyncio.run(main())
