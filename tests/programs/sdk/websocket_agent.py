"""An agent on mcp 1.x that opens one WebSocket at start-up, and then runs two jobs of two tool calls each.

The upgrade carries the start-up's context in its header. Options that it does not know are the server's.
"""

import argparse
import asyncio
import functools
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import mcp
from mcp.client import websocket
from mcp.types import ElicitResult
from opentelemetry import propagate
from opentelemetry.context import Context
from opentelemetry.trace import use_span

import sessions
from processes import running
from telemetry import tracer

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument(
    "context", choices=["own-trace", "startup-span", "upgrade-only"], help="what a call carries"
)
parser.add_argument("--url", help="of a server that runs already")
parser.add_argument("--pause", action="store_true", help="wait for a line before the second job")
options, server_options = parser.parse_known_args()


def carrier():
    fields = {}
    propagate.inject(fields)
    return fields


async def approve(*_):
    return ElicitResult(action="accept", content={"approved": True})


async def open_session(stack):
    server = Path(__file__).with_name("websocket_server.py")
    url = options.url or stack.enter_context(running(server, *server_options))
    # The SDK has no option for headers.
    websocket.ws_connect = functools.partial(websocket.ws_connect, additional_headers=carrier())
    reader, writer = await stack.enter_async_context(websocket.websocket_client(url))
    session = await stack.enter_async_context(mcp.ClientSession(reader, writer, elicitation_callback=approve))
    await session.initialize()
    await session.list_tools()
    return session


async def main():
    startup = tracer.start_span("start-up")
    async with AsyncExitStack() as stack:
        with use_span(startup):
            session = await open_session(stack)
        for job in range(2):
            if options.pause and job == 1:
                print("paused", flush=True)
                await asyncio.to_thread(sys.stdin.readline)
            with use_span(
                startup if options.context == "startup-span" else tracer.start_span("job", Context())
            ):
                meta = None if options.context == "upgrade-only" else carrier()
                await sessions.call(session, "echo", {"message": "long " * 20_000}, meta=meta)
                await sessions.call(session, "ask", meta=meta)


asyncio.run(main())
