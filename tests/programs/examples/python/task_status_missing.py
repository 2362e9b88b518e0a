"""A note goes into memory with no word of its task's state. Only `--strict` reports that."""

import asyncio

from harness import FAULTY, start_tracing, tracer
from mcp import Client
from notes import empty_memory

if FAULTY:
    # begin faulty
    async def remember(memory, name, text, status):
        # A reader cannot tell whether the task had finished.
        entry = {"name": name, "entityType": "note", "observations": [text]}
        await memory.call_tool("create_entities", {"entities": [entry]})

    # end faulty
else:
    # begin fixed
    async def remember(memory, name, text, status):
        entry = {"name": name, "entityType": "note", "observations": [text, f"task {status}"]}
        meta = {"task_status": status}
        await memory.call_tool("create_entities", {"entities": [entry]}, meta=meta)

    # end fixed


async def research(memory_server):
    async with Client(memory_server, mode="legacy") as memory:
        with tracer.start_as_current_span("research"):
            await remember(memory, "Northwind Traders", "has the lowest prices", "working")


start_tracing()
with empty_memory() as memory_server:
    asyncio.run(research(memory_server))
