"""Two users ask the assistant at once, each in a trace of their own.

users --HTTP--> assistant --HTTP--> model
                    '-------MCP---> tools
"""

import argparse
import asyncio
from pathlib import Path

import httpx
from opentelemetry import trace
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.sdk.trace import TracerProvider

from processes import running

tracer = trace.get_tracer("users")


async def ask(assistant: httpx.AsyncClient, city: str) -> None:
    with tracer.start_as_current_span("question") as span:
        reply = await assistant.post("/", json={"message": f"What is the fare to {city}?"})
    trace_id = trace.format_trace_id(span.get_span_context().trace_id)
    print(f"user in trace {trace_id}: the fare to {city} is {reply.json()['result']}", flush=True)


async def ask_at_once(url: str) -> None:
    async with httpx.AsyncClient(base_url=url, timeout=60) as assistant:
        await asyncio.gather(ask(assistant, "Lisbon"), ask(assistant, "Oslo"))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("variant", choices=["faulty", "fixed"], help="which assistant to run")
    variant = parser.parse_args().variant
    trace.set_tracer_provider(TracerProvider())
    HTTPXClientInstrumentor().instrument()
    here = Path(__file__).parent
    with running(here / "model.py") as model, running(here / "assistant.py", variant, model) as assistant:
        asyncio.run(ask_at_once(assistant))


if __name__ == "__main__":
    main()
