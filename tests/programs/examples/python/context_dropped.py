"""A gateway runs blocking code in a thread pool, and the call that this makes starts a new trace."""

import asyncio

from harness import FAULTY, forked, start_tracing
from mcp import Client
from span_sink import exporting_spans

from orders import ask_in_turn, order_server, serve_tools, tool_server

if FAULTY:
    # begin faulty
    async def find_order(order_id: str):
        """A tool of an MCP server."""
        loop = asyncio.get_running_loop()
        # The pool's thread does not get the request's context.
        return await loop.run_in_executor(None, call_tool_blocking, "find_order", order_id)

    # end faulty
else:
    # begin fixed
    async def find_order(order_id: str):
        """A tool of an MCP server."""
        return await asyncio.to_thread(call_tool_blocking, "find_order", order_id)

    # end fixed


def call_tool_blocking(name, order_id):
    async def call():
        async with Client(orders_url) as tools:
            return await tools.call_tool(name, {"order_id": order_id})

    return asyncio.run(call())


start_tracing()
# Only its spans show that the new trace has no link to the request, which would excuse it.
with exporting_spans(), order_server() as orders_url, forked(serve_tools, tool_server(find_order)) as url:
    asyncio.run(ask_in_turn(url))
