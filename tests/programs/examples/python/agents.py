"""Both ends of A2A: an agent that runs a function for each turn, and its clients."""

from contextlib import asynccontextmanager

import httpx
from a2a.client import ClientCallContext, ClientConfig, create_client
from a2a.helpers import new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import CancelTaskRequest, Role, SendMessageRequest
from harness import TIMEOUT, tracer
from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from starlette.applications import Starlette

from tasks import agent_card, send, task_of
from web import serve


class Executor(AgentExecutor):
    def __init__(self, turn):
        self.turn = turn

    async def execute(self, context, event_queue):
        await self.turn(context, await task_of(context, event_queue))

    async def cancel(self, context, event_queue):
        await (await task_of(context, event_queue)).cancel()


async def complete(_, task):
    await task.complete()


async def serve_agent(turn=complete, store=None, handler_class=DefaultRequestHandler):
    """Serves an agent that awaits `turn` with each message's `RequestContext` and `TaskUpdater`."""

    def app_at(url):
        handler = handler_class(Executor(turn), store or InMemoryTaskStore(), agent_card(url))
        return OpenTelemetryMiddleware(Starlette(routes=create_jsonrpc_routes(handler, "/")))

    await serve(app_at)


@asynccontextmanager
async def connect(url, http=None, **config):
    """A client of the agent. It sends the current context, unless the caller brings its own `http`."""
    if http is None:
        http = httpx.AsyncClient(timeout=TIMEOUT)
        HTTPXClientInstrumentor.instrument_client(http)
    config = ClientConfig(streaming=False, httpx_client=http, **config)
    async with await create_client(agent_card(url), config) as agent:
        yield agent


def user_message(text, task_id=None):
    return new_text_message(text, task_id=task_id, role=Role.ROLE_USER)


async def send_message(agent, message, headers=None):
    """Sends a message with these HTTP headers, and returns its task."""
    call = ClientCallContext(service_parameters=headers)
    events = [event async for event in agent.send_message(SendMessageRequest(message=message), context=call)]
    return events[-1].task


async def converse(url, *texts):
    """Sends each text as a turn of one task, in a trace of its own."""
    async with connect(url) as agent:
        task_id = None
        for text in texts:
            with tracer.start_as_current_span("turn"):
                task_id = await send(agent, text, task_id)


async def start_and_cancel(url, text):
    """Cancels a task once the agent has reported it, and returns its id."""
    async with connect(url, polling=True) as agent:
        with tracer.start_as_current_span("request"):
            task_id = await send(agent, text)
            await agent.cancel_task(CancelTaskRequest(id=task_id))
    return task_id
