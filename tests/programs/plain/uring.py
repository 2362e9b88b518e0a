"""The least of an io_uring, on its raw system calls."""

import ctypes
import mmap
import struct

from raw_calls import checked, libc, memory

SETUP, ENTER, REGISTER = 425, 426, 427
ENTRIES = 8
SQPOLL = 2
GET_EVENTS_AND_WAKE_UP = 3
REGISTER_FILES = 2
OFFSET_OF_ENTRIES = 0x10000000
ENTRY = struct.Struct("BBHiqQIIQHHi16x")


def address(buffer):
    return ctypes.addressof(buffer)


def entry(operation, fd, buffer=0, length=0, *, flags=0, mode=0, offset=0, detail=0, other=0):
    """A `struct io_uring_sqe`, with `mode` for its `ioprio` and `other` for a second file."""
    return ENTRY.pack(operation, flags, mode, fd, offset, buffer, length, detail, 0, 0, 0, other)


class Ring:
    def __init__(self, flags=0):
        parameters = memory(struct.pack("8xI108x", flags))
        self.fd = checked(libc.syscall(SETUP, ENTRIES, parameters))
        self.tail, array = struct.unpack_from("4xI16xI", parameters, 40)
        self.head, self.completions = struct.unpack_from("I16xI", parameters, 80)
        self.rings = mmap.mmap(self.fd, array + 4 * ENTRIES)
        self.entries = mmap.mmap(self.fd, ENTRY.size * ENTRIES, offset=OFFSET_OF_ENTRIES)
        self.words = memoryview(self.rings).cast("I")
        struct.pack_into(f"{ENTRIES}I", self.rings, array, *range(ENTRIES))

    def register(self, *descriptors):
        table = memory(struct.pack(f"{len(descriptors)}i", *descriptors))
        checked(libc.syscall(REGISTER, self.fd, REGISTER_FILES, table, len(descriptors)))

    def submit(self, *entries):
        for one in entries:
            start = self.words[self.tail // 4] % ENTRIES * ENTRY.size
            self.entries[start : start + ENTRY.size] = one
            self.words[self.tail // 4] += 1
        self.enter(len(entries), 0)

    def enter(self, submitted, awaited):
        checked(libc.syscall(ENTER, self.fd, submitted, awaited, GET_EVENTS_AND_WAKE_UP, None, None))

    def result(self):
        """Of the next request that completes."""
        self.enter(0, 1)
        start = self.completions + self.words[self.head // 4] % (2 * ENTRIES) * 16
        (result,) = struct.unpack_from("8xi", self.rings, start)
        self.words[self.head // 4] += 1
        assert result >= 0, result
        return result

    def run(self, one):
        self.submit(one)
        return self.result()
