"""A chat service that lets a model choose a tool, and calls that over MCP.

Run as `faulty`, it has one ordinary bug, marked BUG. With one user at a time, it never shows.
"""

import asyncio
import json
import sys
from pathlib import Path

import httpx
from mcp import Client, StdioServerParameters
from opentelemetry import trace
from opentelemetry.context import Context, get_current
from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
from opentelemetry.sdk.trace import TracerProvider
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from web import serve

TOOLS = StdioServerParameters(command=sys.executable, args=[str(Path(__file__).with_name("tools.py"))])

tracer = trace.get_tracer("assistant")


class Assistant:
    def __init__(self, model: httpx.AsyncClient, tools: Client, faulty: bool) -> None:
        self.model = model
        self.tools = tools
        self.faulty = faulty
        self.context = Context()

    async def chat(self, request: Request) -> JSONResponse:
        own = self.context = get_current()
        question = {"role": "user", "content": (await request.json())["message"]}
        reply = await self.model.post("/chat/completions", json={"model": "demo", "messages": [question]})
        ask = reply.json()["choices"][0]["message"]["tool_calls"][0]["function"]
        # BUG: while the model was thinking, another request has replaced `self.context`.
        with tracer.start_as_current_span("run tool", self.context if self.faulty else own):
            result = await self.tools.call_tool(ask["name"], json.loads(ask["arguments"]))
        return JSONResponse(result.structured_content)


async def main(faulty: bool, model_url: str) -> None:
    async with (
        httpx.AsyncClient(base_url=model_url, timeout=60) as model,
        Client(TOOLS, mode="legacy") as tools,
    ):
        routes = [Route("/", Assistant(model, tools, faulty).chat, methods=["POST"])]
        await serve(lambda _: OpenTelemetryMiddleware(Starlette(routes=routes)))


if __name__ == "__main__":
    trace.set_tracer_provider(TracerProvider())
    asyncio.run(main(faulty=sys.argv[1] == "faulty", model_url=sys.argv[2]))
