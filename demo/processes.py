"""Starts servers as child processes.

A server prints its URL once it listens, and stops when its standard input closes. So no port is
fixed, nobody polls, and no server outlives its parent.
"""

import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def running(program: Path, *arguments: str) -> Iterator[str]:
    """Runs a Python server for the length of the block, and gives its URL."""
    command = [sys.executable, str(program), *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout is not None
        url = server.stdout.readline().strip()
        if not url:
            raise RuntimeError(f"{program.name} did not start")
        yield url
    if server.returncode != 0:
        raise RuntimeError(f"{program.name} exited with {server.returncode}")


def listen() -> tuple[socket.socket, str]:
    """A socket that listens on a free loopback port, and its URL."""
    listener = socket.create_server(("127.0.0.1", 0))
    return listener, f"http://127.0.0.1:{listener.getsockname()[1]}"
