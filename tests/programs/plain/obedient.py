"""An MCP client that takes one order a line, and answers each with the bytes of calls and replies it moved.

calls N SIZE   tool calls, each in a trace of its own
stale          a tool call with the opener's context
hostile        the same, with control sequences in its tool's name and its id
forks N        short-lived children
pipes N        one write to each of so many new pipes
settle         waits until its server has started
child          starts another of these, which takes the orders `child ORDER` from then on
"""

import itertools
import os
import subprocess
import sys
import time
from pathlib import Path

from channels import connect
from messages import encode, initialize, tool_call, traceparent

CONTROLS = "\x1b[2J\x9b31m\x07\r\n\u202e"
numbers = itertools.count(2)
child = None

with connect("pipe", "plain") as (send, replies):

    def exchange(message):
        send(message)
        return len(encode(message)) + len(encode(next(replies))) + 2

    def obey(order):
        global child
        match order:
            case ["calls", count, size]:
                fresh = itertools.islice(numbers, int(count))
                return sum(exchange(tool_call(n, traceparent(2 + n % 80), int(size))) for n in fresh)
            case ["stale"]:
                return exchange(tool_call(next(numbers), traceparent(1)))
            case ["hostile"]:
                return exchange(tool_call(CONTROLS, traceparent(1), tool=CONTROLS))
            case ["forks", count]:
                for _ in range(int(count)):
                    os.waitpid(os.fork() or os._exit(0), 0)
            case ["pipes", count]:
                for _ in range(int(count)):
                    ends = os.pipe()
                    os.write(ends[1], b"x")
                    os.close(ends[0])
                    os.close(ends[1])
            case ["settle"]:
                server = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()[0]
                # It is in a system call on descriptor 0.
                while Path(f"/proc/{server}/syscall").read_text().split()[1:2] != ["0x0"]:
                    time.sleep(0.01)
            case ["child"]:
                pipe = subprocess.PIPE
                child = subprocess.Popen([sys.executable, __file__], stdin=pipe, stdout=pipe, text=True)
                child.stdout.readline()
            case ["child", *rest]:
                print(*rest, file=child.stdin, flush=True)
                return int(child.stdout.readline())
            case ["initialize"]:
                return exchange(initialize(1))
        return 0

    print("ready", flush=True)
    for line in sys.stdin:
        print(obey(line.split()), flush=True)
    if child:
        child.communicate()
