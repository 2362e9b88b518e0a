"""Serves a web application in the way that `processes.running` expects."""

import asyncio
import sys
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

from processes import listen


async def serve(app_at: Callable[[str], ASGIApp]) -> None:
    """Builds the application for its URL, and serves it until standard input closes."""
    listener, url = listen()
    server = uvicorn.Server(uvicorn.Config(app_at(url), interface="asgi3", log_level="warning"))
    serving = asyncio.create_task(server.serve([listener]))
    print(url, flush=True)
    await asyncio.to_thread(sys.stdin.read)
    server.should_exit = True
    await serving
