"""Opens an MCP session with whichever generation of the SDK is installed."""

import os
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import mcp
from mcp.client import sse, stdio, streamable_http

import over_http2
import telemetry
from processes import running

TOOL_SERVER = Path(__file__).with_name("tool_server.py")

# mcp 2.x adds an `initialize` when the server is slow to start, which would change the count of calls.
mcp.client.session.DISCOVER_TIMEOUT_SECONDS = 120


def add_options(parser):
    parser.add_argument("--transport", choices=["stdio", "http", "mounted", "http2", "sse"], default="stdio")
    parser.add_argument("--url", help="of a server that runs already")
    parser.add_argument("--legacy", action="store_true", help="make mcp 2.x open with `initialize`")
    telemetry.add_options(parser)


def python_server(program, *arguments):
    # The SDK passes on only a few variables, and the server needs its modules and its settings too.
    prefixes = ("PYTHONPATH", "OTEL_", "SERVER_")
    environment = {name: value for name, value in os.environ.items() if name.startswith(prefixes)}
    return mcp.StdioServerParameters(command=sys.executable, args=[str(program), *arguments], env=environment)


@asynccontextmanager
async def open_session(options, server=None, **callbacks):
    """A session with the given stdio server, or else with a tool server of its own."""
    async with AsyncExitStack() as stack:
        # OpenInference replaces the transport functions, so they are looked up at the last moment.
        if server or options.transport == "stdio":
            transport = stdio.stdio_client(server or python_server(TOOL_SERVER, "stdio"))
        else:
            url = options.url or stack.enter_context(running(TOOL_SERVER, options.transport))
            if options.transport == "sse":
                transport = sse.sse_client(f"{url}/sse", timeout=60)
            elif options.transport == "http2":
                client = await stack.enter_async_context(over_http2.client())
                transport = streamable_http.streamable_http_client(f"{url}/mcp", http_client=client)
            else:
                transport = streamable_http.streamable_http_client(f"{url}/mcp")
        if telemetry.MCP_1:
            reader, writer, *_ = await stack.enter_async_context(transport)
            session = await stack.enter_async_context(mcp.ClientSession(reader, writer, **callbacks))
            await session.initialize()
        else:
            session = await stack.enter_async_context(
                mcp.Client(transport, mode="legacy" if options.legacy else "auto", **callbacks)
            )
        # Otherwise the SDK lists the tools inside the first call.
        await session.list_tools()
        yield session


async def call(session, tool="echo", arguments=None, **extras):
    """Calls a tool, which must succeed, and returns its text."""
    result = await session.call_tool(tool, {"message": "hello"} if arguments is None else arguments, **extras)
    assert not result.model_dump(by_alias=True)["isError"], result
    return result.content[0].text
