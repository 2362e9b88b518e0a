"""An MCP client makes up a `traceparent` header for each HTTP request, to find it in the server's log."""

import asyncio
from secrets import token_hex

import httpx2
from harness import FAULTY, start_tracing
from mcp.client.streamable_http import streamable_http_client

from orders import ORDERS, ask, order_server

if FAULTY:
    # begin faulty
    async def tag_request(request):
        # This is a new trace, and `_meta` has that of the call.
        request.headers["traceparent"] = f"00-{token_hex(16)}-{token_hex(8)}-01"

    def transport(url):
        http = httpx2.AsyncClient(timeout=60, event_hooks={"request": [tag_request]})
        return streamable_http_client(url, http_client=http)

    # end faulty
else:
    # begin fixed
    async def tag_request(request):
        request.headers["x-request-id"] = token_hex(16)

    def transport(url):
        http = httpx2.AsyncClient(timeout=60, event_hooks={"request": [tag_request]})
        return streamable_http_client(url, http_client=http)

    # end fixed


start_tracing()
with order_server() as url:
    asyncio.run(ask(transport(url), ORDERS[0]))
