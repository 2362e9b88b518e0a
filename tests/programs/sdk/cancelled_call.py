"""A client gives up on a tool that has left a memory write to a background task. Usage: STORE write|stop"""

import asyncio
import sys
from contextlib import suppress

from mcp import Client
from mcp.server.mcpserver import Context, MCPServer
from opentelemetry import trace

import telemetry
from memory import memory_server, note
from sessions import call, python_server


async def serve():
    server, cancelled, writes = MCPServer("research", log_level="CRITICAL"), asyncio.Event(), []

    async def write_later():
        await cancelled.wait()
        await asyncio.sleep(0.2)
        if on_cancel == "write":
            await call(memory, "create_entities", note("plan", "half done"))

    @server.tool()
    async def research(context: Context) -> str:
        writes.append(asyncio.create_task(write_later()))
        try:
            await context.report_progress(0)
            await asyncio.Future()
        finally:
            cancelled.set()

    @server.tool()
    async def drain() -> str:
        await asyncio.gather(*writes)
        return "done"

    async with Client(memory_server(store), mode="legacy") as memory:
        await server.run_stdio_async()


async def ask():
    async def give_up(*_):
        research.cancel()

    async with Client(python_server(__file__, store, on_cancel, "serve"), mode="legacy") as tools:
        research = asyncio.create_task(tools.call_tool("research", {}, progress_callback=give_up))
        with suppress(asyncio.CancelledError):
            await research
        await call(tools, "drain", {})


store, on_cancel, *role = sys.argv[1:]
trace.set_tracer_provider(telemetry.provider)
asyncio.run(serve() if role else ask())
