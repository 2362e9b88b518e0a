"""A gateway is started with a `TRACEPARENT`, and makes every request's call in that trace."""

import asyncio
import os
import sys
from pathlib import Path

from harness import FAULTY, start_tracing, tracer
from mcp import Client
from opentelemetry import propagate

from orders import ask_in_turn, order_server, serve_gateway
from processes import running

if FAULTY:
    # begin faulty
    async def find_order(order_id: str):
        """A tool of a long-lived MCP server."""
        # This is the context of whatever started the server, not that of the request.
        parent = propagate.extract({"traceparent": os.environ["TRACEPARENT"]})
        with tracer.start_as_current_span("look up", parent):
            return await tools.call_tool("find_order", {"order_id": order_id})

    # end faulty
else:
    # begin fixed
    async def find_order(order_id: str):
        """A tool of a long-lived MCP server."""
        with tracer.start_as_current_span("look up"):
            return await tools.call_tool("find_order", {"order_id": order_id})

    # end fixed


start_tracing()
# A process gets its environment from `exec`, so the gateway is this file run again, and no fork.
if len(sys.argv) > 2:
    tools = Client(sys.argv[2])
    asyncio.run(serve_gateway(tools, find_order))
else:
    with tracer.start_as_current_span("deploy"):
        propagate.inject(carrier := {})
    os.environ["TRACEPARENT"] = carrier["traceparent"]
    with order_server() as orders_url, running(Path(__file__), sys.argv[1], orders_url) as url:
        asyncio.run(ask_in_turn(url))
