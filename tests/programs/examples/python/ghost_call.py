"""A client replaces its session, and makes the next call under the span that opened the old one.

The MCP SDK has no tracer here, so each request carries the span that is current, as with mcp 1.x.
"""

import asyncio
from contextlib import AsyncExitStack

from harness import FAULTY, tracer
from mcp import Client
from opentelemetry import trace

from orders import ORDERS, order_server

if FAULTY:
    # begin faulty
    async def reconnect_and_find(old, order_id):
        await old.aclose()
        async with Connection(old.url) as new:
            # This span opened the session that has just been closed.
            with trace.use_span(old.connect_span):
                return await new.tools.call_tool("find_order", {"order_id": order_id})

    # end faulty
else:
    # begin fixed
    async def reconnect_and_find(old, order_id):
        await old.aclose()
        async with Connection(old.url) as new:
            with tracer.start_as_current_span("find order"):
                return await new.tools.call_tool("find_order", {"order_id": order_id})

    # end fixed


class Connection(AsyncExitStack):
    def __init__(self, url):
        super().__init__()
        self.url = url

    async def __aenter__(self):
        with tracer.start_as_current_span("connect") as self.connect_span:
            self.tools = await self.enter_async_context(Client(self.url, mode="legacy"))
        # Otherwise the SDK lists the tools inside the first call, with that call's parent id.
        with tracer.start_as_current_span("list tools"):
            await self.tools.list_tools()
        return self


async def job(url):
    async with Connection(url) as first:
        with tracer.start_as_current_span("find order"):
            await first.tools.call_tool("find_order", {"order_id": ORDERS[0]})
        await reconnect_and_find(first, ORDERS[1])


with order_server() as url, tracer.start_as_current_span("job"):
    asyncio.run(job(url))
