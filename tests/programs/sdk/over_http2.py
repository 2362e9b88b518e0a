"""Serves and sends over HTTP/2 in clear text, with Hypercorn and httpx."""

import asyncio
import sys

import hypercorn.asyncio

from processes import listen
from telemetry import MCP_1

if MCP_1:
    import httpx
else:
    import httpx2 as httpx


def client():
    """With HTTP/1 turned off, it can speak nothing else."""
    return httpx.AsyncClient(http1=False, http2=True, timeout=60)


async def serve(app):
    """Serves until standard input closes."""
    listener, url = listen()
    config = hypercorn.Config()
    config.bind = [f"fd://{listener.detach()}"]
    config.loglevel = "ERROR"
    config.keep_alive_timeout = 600
    print(url, flush=True)
    await hypercorn.asyncio.serve(app, config, shutdown_trigger=lambda: asyncio.to_thread(sys.stdin.read))
