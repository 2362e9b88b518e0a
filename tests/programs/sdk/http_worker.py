"""A web service that opens one MCP session at start-up, and calls a tool for each request."""

import argparse
import asyncio
from contextlib import AsyncExitStack, nullcontext

from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
from opentelemetry.trace import get_current_span, use_span
from starlette.responses import PlainTextResponse

import sessions
import telemetry
from web import serve

parser = argparse.ArgumentParser()
sessions.add_options(parser)
parser.add_argument("--pinned", action="store_true", help="call under the start-up span, not the request's")
parser.add_argument("--bare-start", action="store_true", help="open the session with no span current")
options = parser.parse_args()


async def main():
    startup = telemetry.startup_span()
    async with AsyncExitStack() as stack:
        with nullcontext() if options.bare_start else use_span(startup):
            session = await stack.enter_async_context(sessions.open_session(options))

        async def app(scope, receive, send):
            if scope["type"] == "http":
                with use_span(startup if options.pinned else get_current_span()):
                    text = await sessions.call(session)
                await PlainTextResponse(text)(scope, receive, send)

        await serve(lambda _: OpenTelemetryMiddleware(app, tracer_provider=telemetry.provider))


telemetry.instrument(options)
asyncio.run(main())
