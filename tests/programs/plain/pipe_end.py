"""Writes requests to a FIFO and reads them from it, as ordered on standard input, and confirms each order."""

import ctypes
import fcntl
import mmap
import os
import random
import sys
import time

from messages import encode, tool_call, traceparent
from raw_calls import lend, libc

LAST_CONTEXT = 50

fifo = os.open(sys.argv[1], os.O_RDWR)
spare_output, spare_input = os.pipe()
page = mmap.mmap(-1, mmap.PAGESIZE)


def request(number, size):
    """It has exactly this size, so only its content tells it from another."""
    context = traceparent(min(number, LAST_CONTEXT))
    bare = len(encode(tool_call(number, context)))
    return encode(tool_call(number, context, size - bare - 1)) + b"\n"


print("ready", flush=True)
for order in sys.stdin:
    verb, *numbers = order.split()
    match verb, *map(int, numbers):
        case "write", int(number), int(size):
            os.write(fifo, request(number, size))
        case "read", int(size):
            while size:
                size -= len(os.read(fifo, size))
        case "write-many", int(first), int(count), int(size):
            for number in range(first, first + count):
                os.write(fifo, request(number, size))
                if random.random() < 0.8:
                    time.sleep(random.random() / 5000)
        case "splice-in", int(size):
            os.write(spare_input, b"\n" * size)
            os.splice(spare_output, fifo, size)
        case "splice-out", int(size):
            os.splice(fifo, os.open(os.devnull, os.O_WRONLY), size)
        case "lend", int(number), int(size):
            page[:size] = request(number, size)
            lend(fifo, ctypes.addressof(ctypes.c_char.from_buffer(page)), size)
        case "alter", int(number), int(size):
            page[:size] = request(number, size)
        case "tee-in", int(size):
            os.write(spare_input, b"\n" * size)
            libc.tee(spare_output, fifo, size, 0)
        case "noise", int(size):
            os.write(fifo, b"\0" * (size - 1) + b"\n")
        case "log", int(size):
            os.dup2(fifo, 2)
            os.write(2, b"x" * (size - 1) + b"\n")
        case "churn", int(times):
            for _ in range(times):
                os.close(os.open(os.devnull, os.O_RDONLY))
        case "resize", int(size):
            fcntl.fcntl(fifo, fcntl.F_SETPIPE_SZ, size)
    print("done", flush=True)
