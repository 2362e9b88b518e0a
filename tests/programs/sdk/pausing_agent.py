"""Makes ten rounds of three calls at once, after a pause in which its connections are kept alive."""

import argparse
import asyncio
import sys

import sessions
import telemetry

parser = argparse.ArgumentParser()
sessions.add_options(parser)
options = parser.parse_args()


async def job(session):
    with telemetry.tracer.start_as_current_span("job"):
        await sessions.call(session)


async def main():
    async with sessions.open_session(options) as session:
        await asyncio.gather(*(job(session) for _ in range(3)))
        print("paused", flush=True)
        await asyncio.to_thread(sys.stdin.readline)
        for _ in range(10):
            await asyncio.gather(*(job(session) for _ in range(3)))


telemetry.instrument(options)
asyncio.run(main())
