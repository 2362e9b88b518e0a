"""A client has spans in its code and no tracer provider, so it has no context to send."""

import asyncio

from harness import FAULTY
from mcp import Client
from opentelemetry import propagate, trace
from opentelemetry.sdk.trace import TracerProvider

from orders import ORDERS, order_server

if FAULTY:
    # begin faulty
    # With no tracer provider, spans have no ids to send.
    tracer = trace.get_tracer("shop")

    async def find_order(tools, order_id):
        with tracer.start_as_current_span("find order"):
            return await tools.call_tool("find_order", {"order_id": order_id})

    # end faulty
else:
    # begin fixed
    trace.set_tracer_provider(TracerProvider())
    tracer = trace.get_tracer("shop")

    async def find_order(tools, order_id):
        with tracer.start_as_current_span("find order"):
            propagate.inject(meta := {})  # mcp 2.x also does this by itself.
            return await tools.call_tool("find_order", {"order_id": order_id}, meta=meta)

    # end fixed


async def find_orders(url):
    async with Client(url) as tools:
        for order_id in ORDERS:
            await find_order(tools, order_id)


with order_server() as url:
    asyncio.run(find_orders(url))
