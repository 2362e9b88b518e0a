"""An MCP server on the official SDK. The argument is the transport: stdio, http, mounted, http2 or sse."""

import asyncio
import os
import sys

from opentelemetry import propagate, trace
from opentelemetry.propagators.composite import CompositePropagator
from pydantic import BaseModel
from starlette.applications import Starlette
from starlette.routing import Mount

import over_http2
from telemetry import EXPORTS, MCP_1, provider, tracer
from web import serve

if "SERVER_READS_META" in os.environ:
    from openinference.instrumentation.mcp import MCPInstrumentor

    MCPInstrumentor().instrument()

if MCP_1:
    from mcp.server.fastmcp import Context
    from mcp.server.fastmcp import FastMCP as MCPServer
else:
    from mcp.server.mcpserver import Context, MCPServer

# mcp 1.x logs a traceback whenever an HTTP session ends.
server = MCPServer("tools", log_level="CRITICAL")


class Approval(BaseModel):
    approved: bool


@server.tool()
def echo(message: str) -> str:
    return message


@server.tool()
async def confirm(message: str, context: Context) -> str:
    """Sends a request to the client while the client's own is open."""
    return (await context.elicit(message, Approval)).action


@server.tool()
def traced(message: str) -> str:
    """Records a span of its own, as a tool must on mcp 1.x to show in a trace."""
    with tracer.start_as_current_span("execute_tool traced", attributes={"gen_ai.tool.name": "traced"}):
        return message


def mounted(_):
    """Starlette redirects each request for `/mcp` to `/mcp/`."""
    app = server.streamable_http_app(streamable_http_path="/")
    return Starlette(routes=[Mount("/mcp", app)], lifespan=lambda _: server.session_manager.run())


if __name__ == "__main__":
    if EXPORTS:
        trace.set_tracer_provider(provider)
    if "SERVER_IGNORES_CONTEXT" in os.environ:
        propagate.set_global_textmap(CompositePropagator([]))
    match sys.argv[1]:
        case "stdio":
            server.run()
        case "http":
            asyncio.run(serve(lambda _: server.streamable_http_app()))
        case "mounted":
            asyncio.run(serve(mounted))
        case "http2":
            asyncio.run(over_http2.serve(server.streamable_http_app()))
        case "sse":
            asyncio.run(serve(lambda _: server.sse_app()))
