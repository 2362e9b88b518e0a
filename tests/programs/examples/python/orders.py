"""An MCP server that looks up orders, a gateway to put before it, and a client for either."""

from harness import forked, tracer
from mcp import Client
from mcp.server.mcpserver import MCPServer

from web import serve

ORDERS = ["ORD-48213", "ORD-77590"]


def find_order(order_id: str) -> str:
    return f"{order_id} is on its way"


def tool_server(*tools):
    server = MCPServer("orders", log_level="WARNING")
    for tool in tools:
        server.add_tool(tool)
    return server


async def serve_tools(server):
    await serve(lambda _: server.streamable_http_app(streamable_http_path="/"))


def order_server(tracing=None):
    """Runs the server. `tracing` is a middleware to take the place of the one that the SDK traces with."""
    server = tool_server(find_order)
    if tracing:
        server.middleware[0] = tracing
    return forked(serve_tools, server)


async def serve_gateway(upstream, tool):
    """Serves a tool that calls the order server, with the session `upstream`."""
    async with upstream:
        await serve_tools(tool_server(tool))


async def ask(url, order_id):
    """Looks up an order as a user does, in a trace and a session of its own."""
    with tracer.start_as_current_span("question"):
        async with Client(url) as tools:
            result = await tools.call_tool("find_order", {"order_id": order_id})
    assert not result.is_error, result


async def ask_in_turn(url):
    for order_id in ORDERS:
        await ask(url, order_id)
