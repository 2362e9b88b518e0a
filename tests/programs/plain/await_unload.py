"""Waits until none of the eBPF programs with these ids is in the kernel."""

import ctypes
import errno
import os
import platform
import sys
import time

SYS_BPF = {"x86_64": 321, "aarch64": 280}[platform.machine()]
BPF_PROG_GET_FD_BY_ID = 13
libc = ctypes.CDLL(None, use_errno=True)


def is_loaded(program):
    request = (ctypes.c_uint32 * 3)(int(program), 0, 0)
    descriptor = libc.syscall(SYS_BPF, BPF_PROG_GET_FD_BY_ID, request, ctypes.sizeof(request))
    if descriptor < 0:
        assert ctypes.get_errno() == errno.ENOENT
        return False
    os.close(descriptor)
    return True


assert all(map(is_loaded, sys.argv[1:]))
print("loaded", flush=True)
while any(map(is_loaded, sys.argv[1:])):
    time.sleep(0.05)
