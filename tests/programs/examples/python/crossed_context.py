"""Two users ask a gateway at once, and it keeps the current context on an object that they share."""

import asyncio

from harness import FAULTY, forked, start_tracing, tracer
from mcp import Client
from opentelemetry import context

from orders import ORDERS, ask, order_server, serve_gateway

if FAULTY:
    # begin faulty
    class Gateway:
        async def find_order(self, order_id: str):
            self.parent = context.get_current()
            await check_access(order_id)
            # Another request has replaced `self.parent` in the meantime.
            with tracer.start_as_current_span("look up", self.parent):
                return await tools.call_tool("find_order", {"order_id": order_id})

    # end faulty
else:
    # begin fixed
    class Gateway:
        async def find_order(self, order_id: str):
            parent = context.get_current()
            await check_access(order_id)
            with tracer.start_as_current_span("look up", parent):
                return await tools.call_tool("find_order", {"order_id": order_id})

    # end fixed


all_users = asyncio.Barrier(len(ORDERS))


async def check_access(_):
    """Takes long enough for the other user to come."""
    await all_users.wait()


async def ask_at_once(url):
    await asyncio.gather(*(ask(url, order_id) for order_id in ORDERS))


start_tracing()
with order_server() as orders_url:
    tools = Client(orders_url)
    with forked(serve_gateway, tools, Gateway().find_order) as url:
        asyncio.run(ask_at_once(url))
