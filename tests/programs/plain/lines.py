"""JSON messages, one a line, moved by a chosen family of system calls."""

import json
import os
import select
import socket

from messages import encode
from raw_calls import MSG_WAITFORONE, Vector, batch, libc, room, vmsplice

IOV_MAX = 1024
READ_SIZE = 65536


def split(data, count):
    return [data[len(data) * index // count : len(data) * (index + 1) // count] for index in range(count)]


class Lines:
    """`read` and `write`."""

    def __init__(self, input_fd, output_fd):
        self.input_fd = input_fd
        self.output_fd = output_fd

    def send(self, message):
        rest = memoryview(encode(message) + b"\n")
        while rest:
            rest = rest[self.write(rest) :]

    def __iter__(self):
        pending = bytearray()
        while data := self.read():
            *ends, start = data.split(b"\n")
            for end in ends:
                yield json.loads(pending + end)
                pending.clear()
            pending += start

    def write(self, data):
        return os.write(self.output_fd, data)

    def read(self):
        return os.read(self.input_fd, READ_SIZE)


class Partial(Lines):
    """A non-blocking `write` takes what fits, and each retry offers the whole remainder."""

    def write(self, data):
        os.set_blocking(self.output_fd, False)
        select.select([], [self.output_fd], [])
        return super().write(data)


class Vectored(Lines):
    """`readv` and `writev` with the most segments allowed. In a short message, many are empty."""

    def write(self, data):
        return os.writev(self.output_fd, split(data, IOV_MAX))

    def read(self):
        buffers = [bytearray(7) for _ in range(IOV_MAX)]
        size = os.readv(self.input_fd, buffers)
        return b"".join(buffers)[:size]


class SocketLines(Lines):
    def __init__(self, input_fd, output_fd):
        super().__init__(input_fd, output_fd)
        self.socket = socket.socket(fileno=os.dup(input_fd))


class Messages(SocketLines):
    """`recvmsg` and `sendmsg`."""

    def write(self, data):
        return self.socket.sendmsg(split(data, 3))

    def read(self):
        return self.socket.recvmsg(READ_SIZE)[0]


class Peeking(SocketLines):
    """`recvfrom` and `sendto`. Every byte is peeked at, in both ways, before it is consumed."""

    def write(self, data):
        return self.socket.send(data)

    def read(self):
        self.socket.recv(READ_SIZE, socket.MSG_PEEK)
        self.socket.recvmsg(READ_SIZE, 0, socket.MSG_PEEK)
        return self.socket.recv(READ_SIZE)


class Batches(Lines):
    """`sendmmsg`, which takes what fits, and `recvmmsg`, after a peek. Some of their parts are empty."""

    def write(self, data):
        first, *others = (Vector([b"", *split(part, 3)]) for part in split(data, 4))
        select.select([], [self.output_fd], [])
        messages = [Vector([]), first, Vector([b""]), *others]
        return sum(map(len, batch(libc.sendmmsg, self.output_fd, messages, socket.MSG_DONTWAIT)))

    def read(self):
        batch(libc.recvmmsg, self.input_fd, [room(50), room(50)], MSG_WAITFORONE | socket.MSG_PEEK)
        messages = [room(7, 0, 30), room(1), room(20_000, 3, 20_000), room(100)]
        return b"".join(batch(libc.recvmmsg, self.input_fd, messages, MSG_WAITFORONE))


class Lending(Lines):
    """`vmsplice` in both directions. The pipe refers to what was written, so that is never freed."""

    def __init__(self, input_fd, output_fd):
        super().__init__(input_fd, output_fd)
        self.lent = []

    def write(self, data):
        self.lent.append(Vector(split(data, 3)))
        return vmsplice(self.output_fd, self.lent[-1])

    def read(self):
        vector = room(7, 0, READ_SIZE)
        return vector.first(vmsplice(self.input_fd, vector))


STYLES = {
    "plain": Lines,
    "partial": Partial,
    "vectored": Vectored,
    "messages": Messages,
    "peeking": Peeking,
    "batches": Batches,
    "lending": Lending,
}
