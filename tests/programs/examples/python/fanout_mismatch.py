"""An agent serves its tool calls itself, so only spans show them, and it sends one through a thread pool."""

import asyncio
from typing import NamedTuple

from harness import FAULTY, tracer
from opentelemetry.trace import SpanKind
from span_sink import exporting_spans

if FAULTY:
    # begin faulty
    async def dispatch(call):
        """Hands one of a job's parallel calls to a tool server in the same process."""
        with call_span(call, SpanKind.CLIENT):
            if call.tool not in BLOCKING_TOOLS:
                return serve_call(call)
            # The pool's thread does not get the context, so this callee starts a trace.
            return await asyncio.get_running_loop().run_in_executor(None, serve_call, call)

    # end faulty
else:
    # begin fixed
    async def dispatch(call):
        """Hands one of a job's parallel calls to a tool server in the same process."""
        with call_span(call, SpanKind.CLIENT):
            if call.tool not in BLOCKING_TOOLS:
                return serve_call(call)
            return await asyncio.to_thread(serve_call, call)

    # end fixed


BLOCKING_TOOLS = {"print_label"}


class Call(NamedTuple):
    id: str
    tool: str


def call_span(call, kind):
    attributes = {
        "mcp.method.name": "tools/call",
        "jsonrpc.request.id": call.id,
        "gen_ai.tool.name": call.tool,
    }
    return tracer.start_as_current_span(f"tools/call {call.tool}", kind=kind, attributes=attributes)


def serve_call(call):
    with call_span(call, SpanKind.SERVER):
        return f"{call.tool} is done"


async def ship():
    with tracer.start_as_current_span("ship order"):
        await asyncio.gather(dispatch(Call("1", "find_order")), dispatch(Call("2", "print_label")))


with exporting_spans():
    asyncio.run(ship())
