"""A gateway passes each caller's token on to the order server, through an HTTP client that they share."""

import asyncio
import secrets

import httpx2
import jwt
from harness import FAULTY, forked, start_tracing
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import Context

from orders import ORDERS, ask, order_server, serve_tools, tool_server

if FAULTY:
    # begin faulty
    http = httpx2.AsyncClient(timeout=60)

    async def find_order_as(authorization, order_id):
        # The first caller's token stays on the client that all callers share.
        http.headers.setdefault("authorization", authorization)
        async with Client(streamable_http_client(orders_url, http_client=http)) as tools:
            return await tools.call_tool("find_order", {"order_id": order_id})

    # end faulty
else:
    # begin fixed
    async def find_order_as(authorization, order_id):
        async with (
            httpx2.AsyncClient(timeout=60, headers={"authorization": authorization}) as http,
            Client(streamable_http_client(orders_url, http_client=http)) as tools,
        ):
            return await tools.call_tool("find_order", {"order_id": order_id})

    # end fixed


async def find_order(order_id: str, ctx: Context):
    return await find_order_as(ctx.request_context.request.headers["authorization"], order_id)


async def ask_as_two_users(url):
    key = secrets.token_bytes(32)
    for user, order_id in zip(["ana", "ben"], ORDERS, strict=True):
        headers = {"authorization": f"Bearer {jwt.encode({'sub': user}, key)}"}
        async with httpx2.AsyncClient(timeout=60, headers=headers) as signed_in:
            await ask(streamable_http_client(url, http_client=signed_in), order_id)


start_tracing()
with order_server() as orders_url, forked(serve_tools, tool_server(find_order)) as url:
    asyncio.run(ask_as_two_users(url))
