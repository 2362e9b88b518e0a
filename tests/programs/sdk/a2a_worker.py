"""An A2A agent with one MCP session. The text of a message says what the turn does.

finish    call a tool and complete
pause     call a tool and wait for input
remember  wait for input, leaving a memory write to a background task
"""

import argparse
import asyncio
from contextlib import AsyncExitStack, nullcontext

import httpx
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import (
    BasePushNotificationSender,
    InMemoryPushNotificationConfigStore,
    InMemoryTaskStore,
)
from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.trace import get_current_span, use_span
from starlette.applications import Starlette

import over_grpc
import sessions
import telemetry
from memory import memory_server, note
from tasks import agent_card, task_of
from web import serve

parser = argparse.ArgumentParser()
sessions.add_options(parser)
parser.add_argument("--store", help="talk to the memory server on this file, not to the tool server")
parser.add_argument(
    "--on-cancel",
    choices=["write", "tag", "abandon"],
    default="write",
    help="what becomes of a cancelled task's pending memory write",
)
parser.add_argument("--grpc", action="store_true", help="serve the gRPC binding, and no other")
parser.add_argument("--compressed", action="store_true", help="compress gRPC messages")
parser.add_argument("--pinned", action="store_true", help="run every turn under the first one's span")
options = parser.parse_args()


class Worker(AgentExecutor):
    def __init__(self, session):
        self.session = session
        self.cancelled = set()
        self.writes = []
        self.first_spans = {}
        # Writes wait for shutdown, which puts them after the reply to a cancel on any machine.
        self.flush = asyncio.Event()

    async def execute(self, context, event_queue):
        first = self.first_spans.setdefault(context.task_id, get_current_span())
        with use_span(first) if options.pinned else nullcontext():
            await self.turn(context, event_queue)

    async def turn(self, context, event_queue):
        task = await task_of(context, event_queue)
        match context.get_user_input():
            case "finish":
                await sessions.call(self.session)
                await task.complete()
            case "pause":
                await sessions.call(self.session)
                await task.requires_input()
            case "remember":
                self.writes.append(asyncio.create_task(self.write_later(task.task_id)))
                await task.requires_input()

    async def cancel(self, context, event_queue):
        self.cancelled.add(context.task_id)
        await (await task_of(context, event_queue)).cancel()

    async def write_later(self, task_id):
        await self.flush.wait()
        action = options.on_cancel if task_id in self.cancelled else "write"
        if action != "abandon":
            meta = {"task_status": "cancelled"} if action == "tag" else None
            await sessions.call(self.session, "create_entities", note("plan", "half done"), meta=meta)

    def handler_at(self, url):
        webhooks = InMemoryPushNotificationConfigStore()
        client = httpx.AsyncClient(timeout=60)
        if telemetry.EXPORTS:
            HTTPXClientInstrumentor.instrument_client(client, telemetry.provider)
        return DefaultRequestHandler(
            self,
            InMemoryTaskStore(),
            agent_card(url),
            push_config_store=webhooks,
            push_sender=BasePushNotificationSender(client, webhooks),
        )

    def app_at(self, url):
        handler = self.handler_at(url)
        routes = [
            *create_jsonrpc_routes(handler, "/", enable_v0_3_compat=True),
            *create_rest_routes(handler, enable_v0_3_compat=True),
        ]
        return OpenTelemetryMiddleware(Starlette(routes=routes), tracer_provider=telemetry.provider)


async def main():
    async with AsyncExitStack() as stack:
        with use_span(telemetry.startup_span()):
            server = options.store and memory_server(options.store)
            worker = Worker(await stack.enter_async_context(sessions.open_session(options, server)))
        if options.grpc:
            await over_grpc.serve(worker.handler_at, options.compressed)
        else:
            await serve(worker.app_at)
        worker.flush.set()
        await asyncio.gather(*worker.writes)


telemetry.instrument(options)
asyncio.run(main())
