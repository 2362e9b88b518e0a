"""A gateway sends its calls from a background task, which it started along with its session."""

import asyncio
from contextlib import AsyncExitStack

from harness import FAULTY, forked, start_tracing, tracer
from mcp import Client
from opentelemetry import context

from orders import ask_in_turn, order_server, serve_tools, tool_server

if FAULTY:
    # begin faulty
    async def find_order(order_id: str):
        await lookups.put((order_id, reply := asyncio.Future()))
        return await reply

    async def send_lookups(tools):
        """Runs as a task that is created when the session is opened."""
        while True:
            order_id, reply = await lookups.get()
            # A task keeps the context in which it was created.
            with tracer.start_as_current_span("look up"):
                reply.set_result(await tools.call_tool("find_order", {"order_id": order_id}))

    # end faulty
else:
    # begin fixed
    async def find_order(order_id: str):
        await lookups.put((order_id, context.get_current(), reply := asyncio.Future()))
        return await reply

    async def send_lookups(tools):
        """Runs as a task that is created when the session is opened."""
        while True:
            order_id, caller, reply = await lookups.get()
            with tracer.start_as_current_span("look up", caller):
                reply.set_result(await tools.call_tool("find_order", {"order_id": order_id}))

    # end fixed


lookups = asyncio.Queue()


async def gateway(orders_url):
    async with AsyncExitStack() as stack:
        with tracer.start_as_current_span("start-up"):
            tools = await stack.enter_async_context(Client(orders_url, mode="legacy"))
            stack.callback(asyncio.create_task(send_lookups(tools)).cancel)
        await serve_tools(tool_server(find_order))


start_tracing()
with order_server() as orders_url, forked(gateway, orders_url) as url:
    asyncio.run(ask_in_turn(url))
