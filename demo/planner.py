"""Asks the worker for three trips over A2A, cancels the last, and reads the bookings from memory.

planner --A2A--> worker --MCP--> tools
   |                '----MCP--> memory server --.
   '---------------------MCP--> memory server --'-- one file
"""

import argparse
import asyncio
import tempfile
from pathlib import Path

import httpx
from a2a.client import ClientConfig, create_client
from a2a.types import CancelTaskRequest
from mcp import Client
from opentelemetry import trace
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.sdk.trace import TracerProvider

from memory import memory_server
from processes import running
from tasks import agent_card, send

# The worker is idle for this many seconds before each trip, as between users. That it makes no call
# meanwhile shows, on a slow machine too, that its stale calls are not those of a background job.
PAUSE = 1

tracer = trace.get_tracer("planner")


async def plan_trips(worker_url: str) -> None:
    config = ClientConfig(streaming=False, httpx_client=httpx.AsyncClient(timeout=60))
    async with await create_client(agent_card(worker_url), config) as worker:
        for city in ["Lisbon", "Oslo"]:
            await asyncio.sleep(PAUSE)
            with tracer.start_as_current_span(f"trip to {city}"):
                await send(worker, city)
                print(f"planner: booked {city}", flush=True)
        await asyncio.sleep(PAUSE)
        with tracer.start_as_current_span("trip to Tokyo"):
            task_id = await send(worker, "Tokyo")
            await worker.cancel_task(CancelTaskRequest(id=task_id))
            print("planner: cancelled Tokyo, which is too expensive", flush=True)


async def review_bookings(store: str) -> None:
    async with Client(memory_server(store), mode="legacy") as memory:
        with tracer.start_as_current_span("review bookings"):
            graph = await memory.call_tool("read_graph", {})
    cities = [entity["name"] for entity in graph.structured_content["entities"]]
    print(f"planner: memory holds bookings for {', '.join(cities)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("variant", choices=["faulty", "fixed"], help="which worker to run")
    variant = parser.parse_args().variant
    trace.set_tracer_provider(TracerProvider())
    HTTPXClientInstrumentor().instrument()
    with tempfile.TemporaryDirectory() as directory:
        store = f"{directory}/memory.jsonl"
        with running(Path(__file__).with_name("worker.py"), variant, store) as worker_url:
            asyncio.run(plan_trips(worker_url))
        asyncio.run(review_bookings(store))


if __name__ == "__main__":
    main()
