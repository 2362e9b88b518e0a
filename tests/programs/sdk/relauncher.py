"""Starts its tool server twice in one trace, and calls it. With `lose`, it drops the `tracestate`."""

import asyncio
import sys

from mcp import Client
from opentelemetry import context, propagate, trace

import telemetry
from sessions import TOOL_SERVER, call, python_server


async def use_server(carrier):
    server = python_server(TOOL_SERVER, "stdio")
    server.env |= {key.upper(): value for key, value in carrier.items()}
    context.attach(propagate.extract(carrier))
    async with Client(server, mode="legacy") as session:
        await call(session)


async def main():
    bare = {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}
    whole = bare | {"tracestate": "vendor=a"}
    for carrier in [whole, bare if sys.argv[1] == "lose" else whole]:
        await use_server(carrier)


trace.set_tracer_provider(telemetry.provider)
asyncio.run(main())
