"""An MCP server on mcp 2.x, whose tool asks a web API through an instrumented `httpx`."""

import argparse

import httpx
from mcp.server.mcpserver import Context, MCPServer
from opentelemetry import context, trace
from opentelemetry.baggage.propagation import W3CBaggagePropagator
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor

from telemetry import provider

parser = argparse.ArgumentParser()
parser.add_argument("url")
parser.add_argument("--attach-baggage", action="store_true")
options = parser.parse_args()

trace.set_tracer_provider(provider)
HTTPXClientInstrumentor().instrument()
server = MCPServer("orders", log_level="CRITICAL")
api = httpx.AsyncClient(base_url=options.url, timeout=60)


@server.tool()
async def find(order: str, ctx: Context) -> str:
    current = context.get_current()
    if options.attach_baggage:
        current = W3CBaggagePropagator().extract(ctx.request_context.meta or {})
    attached = context.attach(current)
    try:
        return (await api.get(f"/orders/{order}")).text
    finally:
        context.detach(attached)


server.run()
