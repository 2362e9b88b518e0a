"""Repeats its opener's context in one call of the tool NAME, then makes COUNT sound calls of it."""

import sys

from channels import connect
from messages import initialize, tool_call, traceparent

name, count = sys.argv[1], int(sys.argv[2])
with connect("pipe", "plain") as (send, replies):
    send(initialize(1))
    next(replies)
    send(tool_call(name, traceparent(1), tool=name))
    next(replies)
    for number in range(2, count + 2):
        send(tool_call(number, f"00-{number:032x}-{number:016x}-01", tool=name))
        next(replies)
