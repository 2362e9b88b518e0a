"""Uses two gRPC channels, waits for a line, and uses them again. Each use is a send, a poll and an export.

Usage: grpc_late.py COLLECTOR VERSION named|unnamed [streaming]. An unnamed span lacks its call's id.
"""

import asyncio
import sys
from pathlib import Path

from a2a.client import ClientConfig, create_client
from a2a.types import GetTaskRequest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import over_grpc
from processes import running
from tasks import agent_card, send
from telemetry import tracer

collector, version, naming, *streaming = sys.argv[1:]
exporting = TracerProvider()
exporting.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(collector, timeout=60)))


async def work(worker, number):
    with tracer.start_as_current_span("task"):
        await worker.get_task(GetTaskRequest(id=await send(worker, "finish")))
    attributes = {"mcp.method.name": "tools/call"} | (
        {"jsonrpc.request.id": number} if naming == "named" else {}
    )
    exporting.get_tracer("application").start_span("tools/call echo", attributes=attributes).end()


async def main(url):
    config = ClientConfig(
        streaming=bool(streaming),
        supported_protocol_bindings=["GRPC"],
        grpc_channel_factory=lambda address: over_grpc.channel(address, False),
    )
    async with await create_client(agent_card(url, "GRPC", version), config) as worker:
        await work(worker, "1")
        print("paused", flush=True)
        await asyncio.to_thread(sys.stdin.readline)
        await work(worker, "2")
        await work(worker, "3")


with running(Path(__file__).with_name("a2a_worker.py"), "--grpc") as worker_url:
    asyncio.run(main(worker_url))
