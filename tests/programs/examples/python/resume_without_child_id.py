"""A client stores a task's headers, and sends them again with the answer to the agent's question."""

import asyncio
from types import SimpleNamespace

import httpx
from agents import connect, send_message, serve_agent, user_message
from harness import FAULTY, TIMEOUT, forked, start_tracing, tracer
from opentelemetry import propagate

if FAULTY:
    # begin faulty
    async def answer(agent, paused, text):
        # These headers were stored with the task, and name its first turn's span.
        headers = paused.headers
        return await send_message(agent, user_message(text, paused.task_id), headers)

    # end faulty
else:
    # begin fixed
    async def answer(agent, paused, text):
        with tracer.start_as_current_span("answer"):
            propagate.inject(headers := {})
            return await send_message(agent, user_message(text, paused.task_id), headers)

    # end fixed


async def turn(request, task):
    await (task.complete() if request.current_task else task.requires_input())


async def refund(url):
    async with connect(url, httpx.AsyncClient(timeout=TIMEOUT)) as agent:
        with tracer.start_as_current_span("ask for refund"):
            propagate.inject(headers := {})
            task = await send_message(agent, user_message("Refund my order"), headers)
        await answer(agent, SimpleNamespace(task_id=task.id, headers=headers), "Yes, all of it")


start_tracing()
with forked(serve_agent, turn) as url:
    asyncio.run(refund(url))
