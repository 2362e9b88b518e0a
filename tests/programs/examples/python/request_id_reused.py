"""A gateway sends two clients' calls over one session, with the ids that the clients chose."""

import asyncio
import itertools
import json
import multiprocessing
from contextlib import asynccontextmanager, suppress

import httpx
from harness import FAULTY, TIMEOUT, forked, tracer
from opentelemetry import propagate

from orders import ORDERS, find_order, serve_tools, tool_server

if FAULTY:
    # begin faulty
    async def forward(upstream, request):
        """Sends any client's JSON-RPC request over the gateway's one MCP session."""
        # Each client counts its own ids from 1.
        return await exchange(upstream, request)

    # end faulty
else:
    # begin fixed
    ids = itertools.count(1)

    async def forward(upstream, request):
        """Sends any client's JSON-RPC request over the gateway's one MCP session."""
        reply = await exchange(upstream, request | {"id": next(ids)})
        return reply | {"id": request["id"]}

    # end fixed


# These keep the first call open from before the second is sent until that is answered.
exporting, may_finish = multiprocessing.Event(), multiprocessing.Event()


def export_order(order_id: str) -> str:
    exporting.set()
    may_finish.wait(TIMEOUT)
    return f"{order_id} is exported"


@asynccontextmanager
async def open_session(url):
    """By hand, since the SDK's client numbers its requests itself."""
    async with httpx.AsyncClient(base_url=url, timeout=TIMEOUT) as upstream:
        client = {"name": "gateway", "version": "1"}
        params = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
        opener = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}
        reply = await upstream.post("/", json=opener)
        upstream.headers["mcp-session-id"] = reply.headers["mcp-session-id"]
        await upstream.post("/", json={"jsonrpc": "2.0", "method": "notifications/initialized"})
        yield upstream


async def exchange(upstream, request):
    """Sends a request, and returns the reply from its stream of events."""
    events = (await upstream.post("/", json=request)).text
    return json.loads(events.partition("data: ")[2].splitlines()[0])


def first_request(tool, order_id):
    """What a client sends as its first call."""
    with tracer.start_as_current_span("question"):
        propagate.inject(meta := {})
    params = {"name": tool, "arguments": {"order_id": order_id}, "_meta": meta}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


async def forward_two(url):
    async with open_session(url) as upstream:
        export = asyncio.create_task(forward(upstream, first_request("export_order", ORDERS[0])))
        assert await asyncio.to_thread(exporting.wait, TIMEOUT)
        print(await forward(upstream, first_request("find_order", ORDERS[1])))
        may_finish.set()
        if FAULTY:
            # The server has lost track of the first call, and would never answer it.
            export.cancel()
        with suppress(asyncio.CancelledError):
            print(await export)


with forked(serve_tools, tool_server(export_order, find_order)) as url:
    asyncio.run(forward_two(url))
