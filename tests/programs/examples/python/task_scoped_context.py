"""An agent keeps the context of a task's first turn, and runs the second turn in it."""

import asyncio

from agents import converse, serve_agent
from harness import FAULTY, forked, start_tracing, tracer
from mcp import Client
from opentelemetry import context

from orders import ORDERS, order_server

if FAULTY:
    # begin faulty
    contexts = {}

    async def run_turn(task_id, order_id):
        # Every later turn gets the context of the first.
        parent = contexts.setdefault(task_id, context.get_current())
        with tracer.start_as_current_span("turn", parent):
            return await tools.call_tool("find_order", {"order_id": order_id})

    # end faulty
else:
    # begin fixed
    async def run_turn(task_id, order_id):
        with tracer.start_as_current_span("turn"):
            return await tools.call_tool("find_order", {"order_id": order_id})

    # end fixed


async def turn(request, task):
    await run_turn(task.task_id, request.get_user_input())
    await (task.complete() if request.current_task else task.requires_input())


async def agent():
    async with tools:
        await serve_agent(turn)


start_tracing()
with order_server() as orders_url:
    tools = Client(orders_url)
    with forked(agent) as url:
        asyncio.run(converse(url, *ORDERS))
