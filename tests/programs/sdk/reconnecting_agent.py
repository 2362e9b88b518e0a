"""Uses one session with the memory server, closes it, and makes one more call on a second session.

All is one trace, and mcp 2.x has no tracer here, so each request carries the span that encloses it.
"""

import argparse
import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

from mcp import Client
from opentelemetry.trace import use_span

from memory import memory_server
from sessions import call
from telemetry import tracer

parser = argparse.ArgumentParser()
parser.add_argument("store")
parser.add_argument("last_call", choices=["under-closed-session", "with-resume-nonce", "under-new-span"])
options = parser.parse_args()


@asynccontextmanager
async def connect():
    """A session, and the span of its `initialize`."""
    async with AsyncExitStack() as stack:
        with tracer.start_as_current_span("connect") as opener:
            session = await stack.enter_async_context(Client(memory_server(options.store), mode="legacy"))
        with tracer.start_as_current_span("list tools"):
            await session.list_tools()
        yield session, opener


async def main():
    async with connect() as (session, first_opener):
        with tracer.start_as_current_span("read"):
            await call(session, "read_graph", {})
    async with connect() as (session, _):
        parent = tracer.start_span("read") if options.last_call == "under-new-span" else first_opener
        meta = {"resume_nonce": "1"} if options.last_call == "with-resume-nonce" else None
        with use_span(parent):
            await call(session, "read_graph", {}, meta=meta)


with tracer.start_as_current_span("job"):
    asyncio.run(main())
