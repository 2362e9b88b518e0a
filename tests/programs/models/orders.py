"""An MCP server with two tools, over HTTP."""

import asyncio

from mcp.server.mcpserver import MCPServer

from web import serve

server = MCPServer("orders", log_level="CRITICAL")


@server.tool()
def find_order(number: int, note: str) -> str:
    return "packed"


@server.tool()
def find_parcel(number: int, note: str) -> str:
    return "on its way"


asyncio.run(serve(lambda _: server.streamable_http_app()))
