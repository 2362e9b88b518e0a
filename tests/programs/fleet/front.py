"""An A2A agent that delegates each task to the agent whose URL is the message's text.

Usage: front.py keep|forward, which says what it does with a cancel.
"""

import asyncio
import sys

import httpx
from a2a.client import ClientConfig, create_client
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import CancelTaskRequest, GetTaskRequest
from opentelemetry import trace
from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from starlette.applications import Starlette

from tasks import agent_card, send, task_of
from web import serve


class Front(AgentExecutor):
    def __init__(self):
        self.delegated = {}

    async def execute(self, context, event_queue):
        task = await task_of(context, event_queue)
        config = ClientConfig(streaming=False, httpx_client=httpx.AsyncClient(timeout=60))
        worker = await create_client(agent_card(context.get_user_input()), config)
        part = await send(worker, "remember")
        await worker.get_task(GetTaskRequest(id=part))
        self.delegated[task.task_id] = (worker, part)
        await task.requires_input()

    async def cancel(self, context, event_queue):
        if sys.argv[1] == "forward":
            worker, part = self.delegated[context.task_id]
            await worker.cancel_task(CancelTaskRequest(id=part))
        await (await task_of(context, event_queue)).cancel()

    def app_at(self, url):
        handler = DefaultRequestHandler(self, InMemoryTaskStore(), agent_card(url))
        return OpenTelemetryMiddleware(Starlette(routes=create_jsonrpc_routes(handler, "/")))


trace.set_tracer_provider(TracerProvider())
HTTPXClientInstrumentor().instrument()
asyncio.run(serve(Front().app_at))
