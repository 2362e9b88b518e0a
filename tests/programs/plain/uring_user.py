"""Uses an io_uring in the way that its argument names. Each use is repeated, and checked to have worked."""

import os
import select
import socket
import struct
import sys
import tempfile
import time

from channels import tcp_pair
from raw_calls import memory
from uring import SQPOLL, Ring, address, entry

POLL_ADD, ACCEPT, READ, WRITE, SEND, RECV, EPOLL_CTL, SPLICE = 6, 13, 22, 23, 26, 27, 29, 30
PROVIDE_BUFFERS, TEE, SEND_ZC = 31, 33, 47
FIXED, LINK, SELECT_BUFFER, SKIP_SUCCESS = 1, 4, 32, 64
MULTISHOT = 2
SIZE = 5

use = sys.argv[1]
ring = Ring(SQPOLL if use == "polling-thread" else 0)
buffer = memory(b"hello" * 100)
data = (address(buffer), SIZE)
pipe_out, pipe_in = os.pipe()
near, far = tcp_pair(socket.AF_INET, "127.0.0.1")
file = os.open(tempfile.gettempdir(), os.O_TMPFILE | os.O_RDWR)
ring.register(file, near.fileno(), -1)


def moves(one):
    assert ring.run(one) == SIZE


def once():
    match use:
        case "pipe" | "polling-thread":
            moves(entry(WRITE, pipe_in, *data))
        case "unix":
            moves(entry(SEND, unix[0].fileno(), *data))
        case "both-ends":
            moves(entry(SEND, near.fileno(), *data))
            moves(entry(RECV, far.fileno(), *data))
        case "registered":
            # With no completion, only the submission shows it.
            ring.submit(entry(SEND, 1, *data, flags=FIXED | SKIP_SUCCESS))
            assert far.recv(SIZE) == b"hello"
        case "zero-copy":
            moves(entry(SEND_ZC, near.fileno(), *data))
            far.recv(SIZE)
            ring.result()
        case "splice":
            os.write(pipe_in, b"hello")
            moves(entry(SPLICE, file, 2**64 - 1, SIZE, offset=-1, other=pipe_out))
        case "tee":
            os.write(pipe_in, b"hello")
            moves(entry(TEE, second_pipe[1], 0, SIZE, other=pipe_out))
        case "chain":
            # Each connection is a stream of its own, and has no file until the accept is done.
            with socket.create_server(("127.0.0.1", 0)) as listener:
                accept = entry(ACCEPT, listener.fileno(), flags=LINK, other=3)
                ring.submit(accept, entry(SEND, 2, *data, flags=FIXED))
                with socket.create_connection(listener.getsockname()):
                    assert [ring.result(), ring.result()] == [0, SIZE]
        case "multishot":
            far.send(b"hello")
            assert ring.result() == SIZE
        case "files":
            moves(entry(WRITE, file, *data))
            moves(entry(READ, 0, *data, flags=FIXED))
        case "poll":
            os.write(pipe_in, b"hello")
            ring.run(entry(POLL_ADD, pipe_out, detail=select.POLLIN))
            with select.epoll() as epoll:
                event = memory(struct.pack("I12x", select.EPOLLIN))
                ring.run(entry(EPOLL_CTL, epoll.fileno(), address(event), 1, offset=near.fileno()))
        case "datagrams":
            moves(entry(SEND, datagrams[0].fileno(), *data))
            moves(entry(RECV, datagrams[1].fileno(), *data))
        case "log":
            os.dup2(pipe_in, 2)
            moves(entry(WRITE, 2, *data))
        case _:
            assert use == "idle", use


unix, datagrams, second_pipe = socket.socketpair(), socket.socketpair(type=socket.SOCK_DGRAM), os.pipe()
if use == "multishot":
    ring.run(entry(PROVIDE_BUFFERS, 100, *data))
    ring.submit(entry(RECV, near.fileno(), flags=SELECT_BUFFER, mode=MULTISHOT))
print("ready", flush=True)
# A line of input may give the seconds between two uses.
pause = float(sys.stdin.readline() or 0)
for _ in range(3):
    once()
    time.sleep(pause)
