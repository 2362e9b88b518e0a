"""The system calls that Python's library lacks."""

import ctypes
import os
import struct

MSG_WAITFORONE = 0x10000
MMSGHDR = struct.Struct("16xQQ24xI4x")

libc = ctypes.CDLL(None, use_errno=True)


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def memory(data):
    return ctypes.create_string_buffer(data, len(data))


class Vector:
    """An array of `struct iovec`, with a copy of each piece."""

    def __init__(self, pieces):
        self.buffers = [memory(bytes(piece)) for piece in pieces]
        self.array = memory(b"".join(struct.pack("QQ", ctypes.addressof(it), len(it)) for it in self.buffers))
        self.address, self.count = ctypes.addressof(self.array), len(self.buffers)

    def first(self, size):
        return b"".join(buffer.raw for buffer in self.buffers)[:size]


def room(*sizes):
    """What is left unfilled would spoil any message that it was taken to be part of."""
    return Vector((b'"\n' * size)[:size] for size in sizes)


def batch(function, descriptor, vectors, flags=0):
    """Calls `sendmmsg` or `recvmmsg`, and returns the bytes of each message that it moved."""
    headers = memory(b"".join(MMSGHDR.pack(vector.address, vector.count, 77) for vector in vectors))
    count = checked(function(descriptor, headers, len(vectors), flags, None))
    lengths = [length for *_, length in MMSGHDR.iter_unpack(headers.raw)]
    return [vector.first(length) for vector, length in zip(vectors[:count], lengths, strict=False)]


def vmsplice(descriptor, vector):
    return checked(libc.vmsplice(descriptor, vector.array, ctypes.c_size_t(vector.count), 0))


def lend(descriptor, address, size):
    """`vmsplice` of memory that the caller keeps."""
    return checked(libc.vmsplice(descriptor, struct.pack("QQ", address, size), ctypes.c_size_t(1), 0))
