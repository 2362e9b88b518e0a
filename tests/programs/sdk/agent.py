"""An agent that opens one session at start-up, and then runs two jobs of two tool calls each."""

import argparse
import asyncio
from contextlib import AsyncExitStack, nullcontext
from pathlib import Path

from mcp.types import ElicitResult
from opentelemetry.context import Context
from opentelemetry.trace import set_span_in_context, use_span

import sessions
import telemetry
from telemetry import tracer

parser = argparse.ArgumentParser()
sessions.add_options(parser)
parser.add_argument(
    "--jobs",
    choices=["own-trace", "startup-trace", "startup-span"],
    default="own-trace",
    help="what a job runs under: a new root, a child of the start-up span, or that span itself",
)
parser.add_argument("--bare-start", action="store_true", help="open the session with no span current")
parser.add_argument("--tool", default="echo")
parser.add_argument(
    "--gateway", choices=["copied", "dropped"], help="use a gateway where context is so treated"
)
parser.add_argument("--pause", type=float, default=0, help="seconds to wait for each job")
parser.add_argument("--uvloop", action="store_true")
options = parser.parse_args()


def job_span(startup):
    match options.jobs:
        case "own-trace":
            return tracer.start_span("job", Context())
        case "startup-trace":
            return tracer.start_span("job", set_span_in_context(startup))
        case "startup-span":
            return startup


def gateway():
    return options.gateway and sessions.python_server(Path(__file__).with_name("gateway.py"), options.gateway)


async def approve(*_):
    return ElicitResult(action="accept", content={"approved": True})


async def main():
    startup = telemetry.startup_span()
    async with AsyncExitStack() as stack:
        with nullcontext() if options.bare_start else use_span(startup):
            opening = sessions.open_session(options, gateway(), elicitation_callback=approve)
            session = await stack.enter_async_context(opening)
        for _ in range(2):
            await asyncio.sleep(options.pause)
            with use_span(job_span(startup), end_on_exit=options.jobs != "startup-span"):
                await sessions.call(session, options.tool)
                await sessions.call(session, options.tool)
    startup.end()


telemetry.instrument(options)
if options.uvloop:
    import uvloop

    uvloop.run(main())
else:
    asyncio.run(main())
