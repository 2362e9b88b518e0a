"""A gateway's tool continues its caller's trace, and leaves the caller's baggage behind."""

import asyncio

from harness import FAULTY, forked, start_tracing
from mcp import Client
from mcp.server.mcpserver import Context
from opentelemetry import baggage, context, propagate, trace

from orders import ask_in_turn, order_server, serve_gateway

if FAULTY:
    # begin faulty
    async def find_order(order_id: str, ctx: Context):
        # The SDK has taken the parent span from `_meta`, and not the baggage.
        return await tools.call_tool("find_order", {"order_id": order_id})

    # end faulty
else:
    # begin fixed
    async def find_order(order_id: str, ctx: Context):
        received = propagate.extract(ctx.request_context.meta or {})
        token = context.attach(trace.set_span_in_context(trace.get_current_span(), received))
        try:
            return await tools.call_tool("find_order", {"order_id": order_id})
        finally:
            context.detach(token)

    # end fixed


start_tracing()
with order_server() as orders_url:
    tools = Client(orders_url)
    with forked(serve_gateway, tools, find_order) as url:
        context.attach(baggage.set_baggage("tenant", "northwind"))
        asyncio.run(ask_in_turn(url))
