"""A client sends two messages at once whose order matters, and the agent reads the second first."""

import asyncio
import json
from http.server import BaseHTTPRequestHandler
from uuid import uuid4

from agents import connect
from harness import FAULTY, TIMEOUT, forked, start_tracing, tracer

from processes import listen
from tasks import send

if FAULTY:
    # begin faulty
    async def check_out(agent):
        # Each message has a connection of its own, so the second can overtake the first.
        await asyncio.gather(
            send(agent, "Reserve the items"),
            send(agent, "Charge for what is reserved"),
        )

    # end faulty
else:
    # begin fixed
    async def check_out(agent):
        await send(agent, "Reserve the items")
        await send(agent, "Charge for what is reserved")

    # end fixed


class Agent(BaseHTTPRequestHandler):
    """Completes each task at once. With the SDK's server, the order of reading would be up to chance."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        task = {"id": str(uuid4()), "contextId": str(uuid4()), "status": {"state": "TASK_STATE_COMPLETED"}}
        body = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": {"task": task}}).encode()
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


async def serve_newest_first():
    """Lets the messages that are sent together pile up, as a busy server does."""
    listener, url = listen()
    listener.settimeout(TIMEOUT)
    print(url, flush=True)
    for together in [2] if FAULTY else [1, 1]:
        for connection, address in reversed([listener.accept() for _ in range(together)]):
            with connection:
                Agent(connection, address, None)


async def shop(url):
    async with connect(url) as agent:
        with tracer.start_as_current_span("check out"):
            await check_out(agent)


start_tracing()
with forked(serve_newest_first) as url:
    asyncio.run(shop(url))
