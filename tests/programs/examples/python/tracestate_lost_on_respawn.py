"""A job starts its MCP server with the whole context, and restarts it with the `traceparent` alone."""

import asyncio

from harness import FAULTY, start_tracing, tracer
from mcp import Client, StdioServerParameters
from notes import empty_memory
from opentelemetry import propagate

if FAULTY:
    # begin faulty
    def restart(server: StdioServerParameters) -> Client:
        propagate.inject(carrier := {})
        # The first server was given `TRACESTATE` too.
        env = server.env | {"TRACEPARENT": carrier["traceparent"]}
        return Client(server.model_copy(update={"env": env}))

    # end faulty
else:
    # begin fixed
    def restart(server: StdioServerParameters) -> Client:
        propagate.inject(carrier := {})
        env = server.env | {name.upper(): value for name, value in carrier.items()}
        return Client(server.model_copy(update={"env": env}))

    # end fixed


JOB = {"traceparent": f"00-{'5e' * 16}-{'7a' * 8}-01", "tracestate": "shop=eu1"}


async def job(server):
    env = server.env | {name.upper(): value for name, value in JOB.items()}
    for client in [Client(server.model_copy(update={"env": env})), restart(server)]:
        async with client as memory:
            await memory.call_tool("read_graph", {})


start_tracing()
with empty_memory() as memory_server, tracer.start_as_current_span("job", propagate.extract(JOB)):
    asyncio.run(job(memory_server))
