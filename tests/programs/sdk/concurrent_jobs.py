"""One long job beside a row of short ones. Each has a root span and a session of its own."""

import argparse
import asyncio

import sessions
import telemetry
from processes import running

parser = argparse.ArgumentParser()
sessions.add_options(parser)
options = parser.parse_args()


async def job(calls):
    with telemetry.tracer.start_as_current_span("job"):
        async with sessions.open_session(options) as session:
            for _ in range(calls):
                await sessions.call(session)
                await asyncio.sleep(0.02)


async def short_jobs():
    for _ in range(4):
        await job(3)


async def main():
    await asyncio.gather(job(18), short_jobs())


telemetry.instrument(options)
with running(sessions.TOOL_SERVER, options.transport) as options.url:
    asyncio.run(main())
