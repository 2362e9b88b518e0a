"""The reference memory server, on a file that is removed afterwards."""

import asyncio
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from memory import memory_server


@contextmanager
def empty_memory():
    """Gives the parameters that start a server. All that are started with them share one file."""
    with TemporaryDirectory() as directory:
        yield memory_server(f"{directory}/memory.jsonl")


async def outlast_cancel():
    """A write within 50 ms of a cancel may have crossed it, and is only suspected."""
    await asyncio.sleep(0.2)
