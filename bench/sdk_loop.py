"""A client and a server on the official MCP SDK, in a tight loop, as a workload of the benchmark.

Usage: sdk_loop.py stdio|http|https CALLS. It prints its pid. For each line of input, it makes the calls and
prints their seconds.
"""

import asyncio
import os
import socket
import subprocess
import sys
import time
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mcp
import uvicorn
from mcp.server.mcpserver import MCPServer
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from processes import listen, running

server = MCPServer("tools", log_level="CRITICAL")


@server.tool()
def echo(message: str) -> str:
    return message


async def serve(certificate: str) -> None:
    listener, url = listen()
    # Otherwise each reply waits 40 ms for an ACK, which hides any cost.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    app = server.streamable_http_app()
    web = uvicorn.Server(uvicorn.Config(app, log_level="critical", ssl_certfile=certificate or None))
    serving = asyncio.create_task(web.serve([listener]))
    print(url.replace("http:", "https:") if certificate else url, flush=True)
    await asyncio.to_thread(sys.stdin.read)
    web.should_exit = True
    await serving


def make_certificate(directory: str) -> str:
    """One file with the key and a self-signed certificate, which this process then trusts."""
    path = os.environ["SSL_CERT_FILE"] = f"{directory}/server.pem"
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=server"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", path, "-out", path]
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    return path


async def measure(transport: str, calls: int) -> None:
    trace.set_tracer_provider(TracerProvider())
    async with AsyncExitStack() as stack:
        arguments = [__file__, "serve-stdio"]
        target: Any = mcp.StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
        if transport != "stdio":
            directory = stack.enter_context(TemporaryDirectory())
            certificate = make_certificate(directory) if transport == "https" else ""
            target = stack.enter_context(running(Path(__file__), "serve-http", certificate)) + "/mcp"
        client = await stack.enter_async_context(mcp.Client(target))
        await client.call_tool("echo", {"message": "warm"})
        print(os.getpid(), flush=True)
        for _order in sys.stdin:
            began = time.perf_counter()
            for _ in range(calls):
                await client.call_tool("echo", {"message": "x" * 256})
            print(time.perf_counter() - began, flush=True)


match sys.argv[1:]:
    case ["serve-stdio"]:
        server.run()
    case ["serve-http", certificate]:
        asyncio.run(serve(certificate))
    case [transport, calls]:
        asyncio.run(measure(transport, int(calls)))
