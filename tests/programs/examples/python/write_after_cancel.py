"""An agent's task is cancelled while it researches, and the research goes on to store its result."""

import asyncio

from agents import serve_agent, start_and_cancel
from harness import FAULTY, forked, start_tracing
from mcp import Client
from notes import empty_memory, outlast_cancel

from memory import note

if FAULTY:
    # begin faulty
    async def research(topics):
        """Awaited by the agent's executor, so cancelled with its task."""
        # To cancel `wait` leaves these running.
        jobs = [asyncio.create_task(research_and_store(topic)) for topic in topics]
        await asyncio.wait(jobs)

    # end faulty
else:
    # begin fixed
    async def research(topics):
        """Awaited by the agent's executor, so cancelled with its task."""
        async with asyncio.TaskGroup() as jobs:
            for topic in topics:
                jobs.create_task(research_and_store(topic))

    # end fixed


# Research lasts until the agent stops serving, which is after the cancel on any machine.
researched = asyncio.Event()
researchers = []


async def research_and_store(topic):
    researchers.append(asyncio.current_task())
    await researched.wait()
    await memory.call_tool("create_entities", note(topic, "has the lowest prices"))


async def turn(request, task):
    await research([request.get_user_input()])
    await task.complete()


async def agent():
    async with memory:
        await serve_agent(turn)
        await outlast_cancel()
        researched.set()
        await asyncio.wait(researchers)


start_tracing()
with empty_memory() as memory_server:
    memory = Client(memory_server, mode="legacy")
    with forked(agent) as url:
        asyncio.run(start_and_cancel(url, "Northwind Traders"))
