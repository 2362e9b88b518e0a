"""An MCP client with no SDK, which takes the steps on its command line in order.

initialize  the handshake
call        a tool call in a trace of its own
stale       a tool call with the context of the first request
bare        a tool call with no context
carrier     a tool call with its whole carrier where the `traceparent` belongs
token       a tool call with a credential as its `traceparent` and its `tracestate`
refused     a tool call with a `tracestate`, which gets an error
hang        a tool call that is never answered
batch       two tool calls in one JSON array
pause       print "paused", and wait for a line on standard input
"""

import argparse
import itertools
import sys

from channels import connect
from lines import STYLES
from messages import SECRET, initialize, tool_call, traceparent

parser = argparse.ArgumentParser()
parser.add_argument("channel", help="pipe, unix, tcp4, tcp6, http, a URL, or a shell line around SERVER")
parser.add_argument("steps", nargs="+")
parser.add_argument("--style", choices=STYLES, default="plain")
parser.add_argument("--size", type=int, default=0, help="bytes of padding in each `call`")
options = parser.parse_args()
numbers = itertools.count(1)


def fresh_call(tool="echo"):
    number = next(numbers)
    return tool_call(number, traceparent(number), options.size, tool)


with connect(options.channel, options.style) as (send, replies):

    def exchange(message):
        send(message)
        return next(replies)

    for step in options.steps:
        match step:
            case "initialize":
                exchange(initialize(next(numbers)))
                send({"jsonrpc": "2.0", "method": "notifications/initialized"})
            case "call":
                exchange(fresh_call())
            case "stale":
                exchange(tool_call(next(numbers), traceparent(1)))
            case "bare":
                exchange(tool_call(next(numbers), None))
            case "carrier":
                exchange(tool_call(next(numbers), {"traceparent": traceparent(9), "baggage": SECRET}))
            case "token":
                message = tool_call(next(numbers), f"Bearer {SECRET}")
                message["params"]["_meta"]["tracestate"] = f"apikey={SECRET}"
                exchange(message)
            case "refused":
                message = fresh_call("unknown")
                message["params"]["_meta"]["tracestate"] = "vendor=1"
                exchange(message)
            case "hang":
                send(fresh_call("hang"))
            case "batch":
                exchange([fresh_call(), fresh_call()])
            case "pause":
                print("paused", flush=True)
                sys.stdin.readline()
            case _:
                parser.error(f"unknown step {step}")
