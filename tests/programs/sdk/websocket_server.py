"""The tool server over WebSocket, on mcp 1.x. It uses TLS if `TEST_CERTIFICATES` is set."""

import argparse
import asyncio
import os
import sys

import uvicorn
from mcp import types
from mcp.server.fastmcp import Context
from mcp.server.websocket import websocket_server
from opentelemetry import propagate

from processes import listen
from telemetry import tracer
from tool_server import server

parser = argparse.ArgumentParser()
parser.add_argument("--uncompressed", action="store_true")
parser.add_argument("--library", choices=["websockets-sansio", "wsproto"], default="websockets-sansio")
options = parser.parse_args()
upgrade_headers = {}


@server.tool()
async def ask(message: str, context: Context) -> str:
    """Asks the client, in the trace of the call's `_meta`, or else in that of the upgrade."""
    meta, carrier = context.request_context.meta, {}
    parent = propagate.extract(meta.model_dump(exclude_none=True) if meta else upgrade_headers)
    with tracer.start_as_current_span("ask", parent):
        propagate.inject(carrier)
    schema = {"type": "object", "properties": {}}
    params = types.ElicitRequestFormParams(message=message, requestedSchema=schema, _meta=carrier)
    request = types.ServerRequest(types.ElicitRequest(params=params))
    return (await context.session.send_request(request, types.ElicitResult)).action


async def app(scope, receive, send):
    upgrade_headers.update((name.decode(), value.decode()) for name, value in scope["headers"])
    async with websocket_server(scope, receive, send) as (reader, writer):
        await server._mcp_server.run(reader, writer, server._mcp_server.create_initialization_options())


async def main():
    listener, url = listen()
    settings = {"ws": options.library, "ws_per_message_deflate": not options.uncompressed}
    if certificates := os.environ.get("TEST_CERTIFICATES"):
        url = url.replace("http:", "https:")
        settings |= {
            "ssl_certfile": f"{certificates}/server.pem",
            "ssl_keyfile": f"{certificates}/server.key",
        }
    web = uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off", **settings))
    serving = asyncio.create_task(web.serve([listener]))
    print(url.replace("http", "ws"), flush=True)
    await asyncio.to_thread(sys.stdin.read)
    web.should_exit = True
    await serving


asyncio.run(main())
