"""An agent with a request handler of its own makes a new `contextId` for a message that names only a task."""

import asyncio
from uuid import uuid4

from a2a.server.request_handlers import DefaultRequestHandler
from a2a.types import Task, TaskState, TaskStatus
from agents import converse, serve_agent
from harness import FAULTY, forked, start_tracing

if FAULTY:
    # begin faulty
    async def context_id_for(message, store, call_context):
        # A follow-up may name only its task, which has a `contextId` already.
        return message.context_id or str(uuid4())

    # end faulty
else:
    # begin fixed
    async def context_id_for(message, store, call_context):
        if message.task_id and (task := await store.get(message.task_id, call_context)):
            return task.context_id
        return message.context_id or str(uuid4())

    # end fixed


class Handler(DefaultRequestHandler):
    """Asks for input in a task's first turn, and completes it in the second."""

    async def on_message_send(self, params, context):
        message = params.message
        state = TaskState.TASK_STATE_COMPLETED if message.task_id else TaskState.TASK_STATE_INPUT_REQUIRED
        task = Task(
            id=message.task_id or str(uuid4()),
            context_id=await context_id_for(message, self.task_store, context),
            status=TaskStatus(state=state),
        )
        await self.task_store.save(task, context)
        return task


start_tracing()
with forked(lambda: serve_agent(handler_class=Handler)) as url:
    asyncio.run(converse(url, "Refund my order", "Yes, all of it"))
