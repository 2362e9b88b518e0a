"""Writes a title over its command line, as gunicorn's workers do, and then runs the plain client."""

import ctypes
import runpy
from pathlib import Path

# What sets a title is a native module. This one stands in for it.
import pydantic_core  # noqa: F401

ARG_START, ARG_END = 45, 46

fields = Path("/proc/self/stat").read_text().rpartition(")")[2].split()
start, end = int(fields[ARG_START]), int(fields[ARG_END])
ctypes.memmove(start, b"pool: worker [hunter2]".ljust(end - start, b"\0"), end - start)
Path("/proc/self/comm").write_text("pool: worker")
runpy.run_path(str(Path(__file__).with_name("client.py")), run_name="__main__")
