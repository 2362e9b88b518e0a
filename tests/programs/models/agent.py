"""An agent on a real framework, as a script or as a service. Usage: agent.py FRAMEWORK MODEL TOOLS [OPTIONS]

A service prints its URL. Then, for each run, the agent prints the trace in which it truly ran.
"""

import argparse
import asyncio
import json
import os
from contextlib import AsyncExitStack, nullcontext

from opentelemetry import context, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

import frameworks
from web import serve


class Options(argparse.Namespace):
    token = None

    async def authorise(self, request):
        self.add_token(request)

    def auth(self):
        import httpx2

        class Auth(httpx2.Auth):
            def auth_flow(_, request):
                yield self.add_token(request)

        return Auth()

    def add_token(self, request):
        request.headers["authorization"] = self.token or "Bearer service"
        return request


parser = argparse.ArgumentParser()
for name in ["framework", "model", "tools"]:
    parser.add_argument(name)
parser.add_argument("--fault", choices=["new-traces", "start-up", "pool", "shared-field", "first-token"])
parser.add_argument(
    "--carriers",
    nargs="*",
    choices=["meta", "header"],
    default=["meta"],
    help="what is instrumented for LangChain, which sends no context by itself",
)
parser.add_argument("--script", type=int, help="run so many conversations, and serve nothing")
options = parser.parse_args(namespace=Options())

provider = TracerProvider()
trace.set_tracer_provider(provider)
if "OTEL_EXPORTER_OTLP_ENDPOINT" in os.environ:
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
tracer = provider.get_tracer("shop")


class Shop:
    def __init__(self):
        self.queue, self.workers = asyncio.Queue(), []
        self.start_up = self.current = None

    async def around(self, work):
        match options.fault:
            case "pool":
                result = asyncio.get_running_loop().create_future()
                self.queue.put_nowait((work, result))
                return await result
            case "shared-field" | "start-up":
                attached = context.attach(self.current if options.fault == "shared-field" else self.start_up)
                try:
                    return await work()
                finally:
                    context.detach(attached)
        return await work()

    async def worker(self):
        while True:
            work, result = await self.queue.get()
            result.set_result(await work())

    async def answer(self, question):
        self.current = context.get_current()
        self.workers = self.workers or [asyncio.create_task(self.worker()) for _ in range(16)]
        await self.run(f"A customer asks: {question} Be brief.")
        print(f"{trace.get_current_span().get_span_context().trace_id:032x}", flush=True)

    async def chat(self, request):
        if options.fault == "first-token":
            options.token = options.token or request.headers["authorization"]
        await self.answer(json.loads(await request.body())["message"])
        return JSONResponse({})


async def main():
    shop = Shop()
    async with AsyncExitStack() as stack:
        with nullcontext() if options.fault == "new-traces" else tracer.start_as_current_span("start-up"):
            shop.start_up = context.get_current()
            agent = getattr(frameworks, options.framework)(
                options.model, f"{options.tools}/mcp", shop.around, options
            )
            shop.run = await stack.enter_async_context(agent)
        if options.script is None:
            await serve(
                lambda _: OpenTelemetryMiddleware(Starlette(routes=[Route("/", shop.chat, methods=["POST"])]))
            )
        for number in range(options.script or 0):
            with tracer.start_as_current_span("question"):
                await shop.answer(f"Where is order no. {number}?")
    provider.shutdown()


asyncio.run(main())
