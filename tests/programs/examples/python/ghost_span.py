"""An agent completes a task, and later follows it up under the task's span."""

import asyncio

from agents import converse, serve_agent
from harness import FAULTY, forked, start_tracing, tracer
from mcp import Client
from opentelemetry import trace
from opentelemetry.context import Context
from span_sink import exporting_spans

from orders import ORDERS, order_server

if FAULTY:
    # begin faulty
    async def follow_up(order_id):
        """Started by an A2A task with `asyncio.create_task`, and outlives it."""
        await delivered.wait()
        # The current span is still that of the task, which is over.
        await tools.call_tool("find_order", {"order_id": order_id})

    # end faulty
else:
    # begin fixed
    async def follow_up(order_id):
        """Started by an A2A task with `asyncio.create_task`, and outlives it."""
        await delivered.wait()
        task = trace.Link(trace.get_current_span().get_span_context())
        with tracer.start_as_current_span("follow up", Context(), links=[task]):
            await tools.call_tool("find_order", {"order_id": order_id})

    # end fixed


delivered, follow_ups = asyncio.Event(), []


async def turn(request, task):
    with tracer.start_as_current_span("ship order", attributes={"a2a.task.id": task.task_id}):
        follow_ups.append(asyncio.create_task(follow_up(request.get_user_input())))
        await task.complete()


async def agent():
    async with tools:
        await serve_agent(turn)
        # A call within a second of the task's end may be clean-up, and is only suspected.
        await asyncio.sleep(1.1)
        delivered.set()
        await asyncio.gather(*follow_ups)


start_tracing()
with exporting_spans(), order_server() as orders_url:
    tools = Client(orders_url)
    with forked(agent) as url:
        asyncio.run(converse(url, ORDERS[0]))
