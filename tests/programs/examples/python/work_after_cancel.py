"""A job that an agent has handed off reports back after its task was cancelled."""

import asyncio
import multiprocessing

from a2a.server.tasks import InMemoryTaskStore
from a2a.types import GetTaskRequest, TaskState
from agents import connect, serve_agent, start_and_cancel
from harness import FAULTY, TIMEOUT, forked, start_tracing, tracer

if FAULTY:
    # begin faulty
    async def on_job_done(store, task_id, call_context):
        task = await store.get(task_id, call_context)
        # The task may have been cancelled while the job ran.
        task.status.state = TaskState.TASK_STATE_COMPLETED
        await store.save(task, call_context)

    # end faulty
else:
    # begin fixed
    async def on_job_done(store, task_id, call_context):
        task = await store.get(task_id, call_context)
        if task.status.state == TaskState.TASK_STATE_WORKING:
            task.status.state = TaskState.TASK_STATE_COMPLETED
            await store.save(task, call_context)

    # end fixed


store, jobs = InMemoryTaskStore(), []
# These put the end of the job between the client's cancel and its poll.
cancelled, reported = multiprocessing.Event(), multiprocessing.Event()


async def job(request):
    await asyncio.to_thread(cancelled.wait, TIMEOUT)
    await on_job_done(store, request.task_id, request.call_context)
    reported.set()


async def turn(request, task):
    jobs.append(asyncio.create_task(job(request)))
    await task.start_work()
    await asyncio.Future()


async def cancel_and_poll(url):
    task_id = await start_and_cancel(url, "Export all orders")
    cancelled.set()
    assert reported.wait(TIMEOUT)
    async with connect(url) as agent:
        with tracer.start_as_current_span("poll"):
            await agent.get_task(GetTaskRequest(id=task_id))


start_tracing()
with forked(serve_agent, turn, store) as url:
    asyncio.run(cancel_and_poll(url))
