"""An agent keeps the draft of a cancelled task on purpose, and another process reads it as a result."""

import asyncio

from agents import serve_agent, start_and_cancel
from harness import FAULTY, forked, start_tracing, tracer
from mcp import Client
from notes import empty_memory, outlast_cancel

if FAULTY:
    # begin faulty
    async def keep_cancelled_draft(memory, name, text):
        # Nothing tells this entry from the result of a finished task.
        entry = {"name": name, "entityType": "report", "observations": [text]}
        await memory.call_tool("create_entities", {"entities": [entry]})

    async def read_reports(memory):
        graph = (await memory.call_tool("read_graph", {})).structured_content
        return [entry for entry in graph["entities"] if entry["entityType"] == "report"]

    # end faulty
else:
    # begin fixed
    async def keep_cancelled_draft(memory, name, text):
        entry = {"name": name, "entityType": "cancelled", "observations": [text]}
        meta = {"task_status": "cancelled"}
        await memory.call_tool("create_entities", {"entities": [entry]}, meta=meta)

    async def read_reports(memory):
        graph = (await memory.call_tool("read_graph", {})).structured_content
        return [entry for entry in graph["entities"] if entry["entityType"] == "report"]

    # end fixed


async def agent(memory_server):
    stopped, drafts = asyncio.Event(), []

    async def keep_at_shutdown(name):
        await stopped.wait()
        await keep_cancelled_draft(memory, name, "may have the lowest prices")

    async def turn(request, _):
        drafts.append(asyncio.create_task(keep_at_shutdown(request.get_user_input())))
        await asyncio.Future()

    async with Client(memory_server, mode="legacy") as memory:
        await serve_agent(turn)
        await outlast_cancel()
        stopped.set()
        await asyncio.gather(*drafts)


async def review(memory_server):
    async with Client(memory_server, mode="legacy") as memory:
        with tracer.start_as_current_span("review"):
            print(await read_reports(memory))


start_tracing()
with empty_memory() as memory_server:
    with forked(agent, memory_server) as url:
        asyncio.run(start_and_cancel(url, "Northwind Traders"))
    asyncio.run(review(memory_server))
