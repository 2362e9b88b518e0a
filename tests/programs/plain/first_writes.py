"""Two processes write one request each to a number of new pipes, to each pipe at the same moment."""

import mmap
import os
import resource
import sys

from messages import encode, tool_call

_, most = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
pipes = [os.pipe() for _ in range(int(sys.argv[1]))]
reached = memoryview(mmap.mmap(-1, 8)).cast("i")
me = int(os.fork() != 0)
# They can race only on different CPUs.
cpus = sorted(os.sched_getaffinity(0))
os.sched_setaffinity(0, {cpus[me % len(cpus)]})
for turn, (_, pipe) in enumerate(pipes, start=1):
    # The longer request takes longer to copy, so the shorter one can overtake it.
    request = encode(tool_call(2 * turn + me, None, 3000 * me)) + b"\n"
    reached[me] = turn
    while reached[1 - me] < turn:
        os.sched_yield()
    os.write(pipe, request)
if me:
    os.wait()
