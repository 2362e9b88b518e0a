"""An A2A agent that finds a fare with an MCP tool, and stores the booking in memory.

Run as `faulty`, it has two ordinary bugs, marked BUG. Neither causes an error or a malformed trace.
"""

import asyncio
import sys
from contextlib import AsyncExitStack
from pathlib import Path

from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from mcp import Client, StdioServerParameters
from opentelemetry import trace
from opentelemetry.context import Context, get_current
from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
from opentelemetry.sdk.trace import TracerProvider
from starlette.applications import Starlette
from starlette.types import ASGIApp

from memory import memory_server, note
from tasks import agent_card, task_of
from web import serve

APPROVAL_NEEDED_ABOVE = 1000
TOOLS = StdioServerParameters(command=sys.executable, args=[str(Path(__file__).with_name("tools.py"))])

tracer = trace.get_tracer("worker")


class FareFinder:
    """Sends one lookup at a time to the tool server, from a background task."""

    def __init__(self, tools: Client, faulty: bool) -> None:
        self.tools = tools
        self.faulty = faulty
        self.lookups: asyncio.Queue[tuple[str, Context, asyncio.Future[int]]] = asyncio.Queue()
        self.sender = asyncio.create_task(self.send_lookups())

    async def find(self, city: str) -> int:
        fare: asyncio.Future[int] = asyncio.Future()
        await self.lookups.put((city, get_current(), fare))
        return await fare

    async def send_lookups(self) -> None:
        while True:
            city, caller, fare = await self.lookups.get()
            # BUG: an asyncio task keeps the context in which it was created, here that of start-up.
            parent = get_current() if self.faulty else caller
            with tracer.start_as_current_span("find fare", parent):
                result = await self.tools.call_tool("find_fare", {"city": city})
            fare.set_result(result.structured_content["result"])


class Booker(AgentExecutor):
    """Books a trip at once if it is cheap, and otherwise waits for approval."""

    def __init__(self, fares: FareFinder, memory: Client, faulty: bool) -> None:
        self.fares = fares
        self.memory = memory
        self.faulty = faulty
        self.drafts: dict[str, tuple[str, int, Context]] = {}

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        task = await task_of(context, event_queue)
        if task.task_id not in self.drafts:
            city = context.get_user_input()
            fare = await self.fares.find(city)
            self.drafts[task.task_id] = (city, fare, get_current())
            if fare > APPROVAL_NEEDED_ABOVE:
                await task.requires_input()
                return
        await self.save(task.task_id)
        await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        task = await task_of(context, event_queue)
        # BUG: the draft outlives its task, and is saved with the others at shutdown.
        if not self.faulty:
            self.drafts.pop(task.task_id, None)
        await task.cancel()

    async def save(self, task_id: str) -> None:
        city, fare, parent = self.drafts.pop(task_id)
        with tracer.start_as_current_span("save booking", parent):
            await self.memory.call_tool("create_entities", note(city, f"booked for {fare}"))

    def app_at(self, url: str) -> ASGIApp:
        handler = DefaultRequestHandler(self, InMemoryTaskStore(), agent_card(url))
        return OpenTelemetryMiddleware(Starlette(routes=create_jsonrpc_routes(handler, "/")))


async def main(faulty: bool, store: str) -> None:
    async with AsyncExitStack() as sessions:
        with tracer.start_as_current_span("start-up"):
            tools = await sessions.enter_async_context(Client(TOOLS, mode="legacy"))
            memory = await sessions.enter_async_context(Client(memory_server(store), mode="legacy"))
            booker = Booker(FareFinder(tools, faulty), memory, faulty)
        await serve(booker.app_at)
        for task_id in list(booker.drafts):
            await booker.save(task_id)


if __name__ == "__main__":
    trace.set_tracer_provider(TracerProvider())
    asyncio.run(main(faulty=sys.argv[1] == "faulty", store=sys.argv[2]))
