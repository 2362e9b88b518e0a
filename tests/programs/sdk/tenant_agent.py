"""Looks an order up for each of two tenants, who are named in the baggage. Options go to the tool."""

import argparse
import asyncio
import sys
from pathlib import Path

from opentelemetry import baggage, context, trace

import sessions
from processes import running
from telemetry import provider, tracer


async def main(url):
    tool = sessions.python_server(Path(__file__).with_name("tenant_tool.py"), url, *sys.argv[1:])
    async with sessions.open_session(argparse.Namespace(legacy=False), tool) as session:
        for tenant in ["north", "south"]:
            attached = context.attach(baggage.set_baggage("tenant", tenant))
            with tracer.start_as_current_span("job"):
                await sessions.call(session, "find", {"order": f"order-{tenant}"})
            context.detach(attached)


trace.set_tracer_provider(provider)
with running(Path(__file__).with_name("order_api.py")) as api:
    asyncio.run(main(api))
