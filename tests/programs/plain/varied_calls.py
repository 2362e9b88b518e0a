"""Calls that differ in every column of the report's table, among ids that spell the names of their tools."""

from channels import connect
from messages import initialize, tool_call

# Calls 2 to 7. The 60 after them are of `echo`, with ids that begin with `add` and `feed`.
CALLS = [
    ("add", f"00-{'12' * 16}-{'34' * 8}-01"),
    ("feed", f"00-{'56' * 16}-{'78' * 8}-01"),
    ("bare", None),
    ("broken", f"00-{'0' * 32}-{'1' * 16}-01"),
    ("unknown", f"00-{'9a' * 16}-{'bc' * 8}-01"),
    ("echo", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"),
]
CALLS += [
    ("echo", f"00-add{number:02x}feed{'0' * 23}-feed{number:02x}add{'0' * 7}-01") for number in range(60)
]

with connect("pipe", "plain") as (send, replies):
    send(initialize(1))
    next(replies)
    for number, (tool, context) in enumerate(CALLS, 2):
        send(tool_call(number, context, tool=tool))
        next(replies)
