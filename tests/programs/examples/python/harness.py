"""What all examples share: the variant to run, tracing, and servers in child processes.

Each example is run as `RULE.py faulty` or `RULE.py fixed`. The lines between its `begin` and `end`
comments are shown alone, by `correlator explain RULE`, so they must make sense without the rest.
"""

import asyncio
import multiprocessing
import socket
import sys
from contextlib import contextmanager

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

FAULTY = {"faulty": True, "fixed": False}[sys.argv[1]]
# In seconds. It is long, since only a hang should reach it.
TIMEOUT = 60

provider = TracerProvider()
tracer = provider.get_tracer("shop")


def start_tracing():
    """Lets the SDKs make spans of their own, here and in the servers that are started later."""
    trace.set_tracer_provider(provider)


@contextmanager
def forked(server, *arguments):
    """Like `processes.running`, for a coroutine function. A fork saves importing the SDKs again."""
    ours, theirs = socket.socketpair()

    def run():
        ours.close()
        sys.stdin, sys.stdout = theirs.makefile("r"), theirs.makefile("w")
        asyncio.run(server(*arguments))
        provider.shutdown()

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    theirs.close()
    with ours, ours.makefile() as output:
        try:
            url = output.readline().strip()
            assert url, "the server did not start"
            yield url
        finally:
            ours.shutdown(socket.SHUT_WR)
            child.join()
    assert child.exitcode == 0, f"the server exited with {child.exitcode}"
