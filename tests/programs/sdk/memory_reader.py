"""Reads a store through a memory server of its own, and prints the names of the entries."""

import asyncio
import sys

from mcp import Client

from memory import memory_server
from telemetry import tracer


async def main():
    async with Client(memory_server(sys.argv[1]), mode="legacy") as memory:
        with tracer.start_as_current_span("read"):
            graph = await memory.call_tool("read_graph", {})
    print([entity["name"] for entity in graph.structured_content["entities"]])


asyncio.run(main())
