"""Makes a stale call in which the test, the tool and the server are all named by the first argument."""

import json
import os
import sys

from messages import initialize, reply_to, tool_call, traceparent

name = sys.argv[1]
(_, marker), (requests, to_server), (replies, to_client) = os.pipe(), os.pipe(), os.pipe()


def send(descriptor, message):
    os.write(descriptor, json.dumps(message).encode() + b"\n")


send(marker, {"jsonrpc": "2.0", "method": "correlator/test", "params": {"name": name}})
if os.fork() == 0:
    for _ in range(2):
        reply = reply_to(json.loads(os.read(requests, 65536)))
        if "serverInfo" in reply["result"]:
            reply["result"]["serverInfo"]["name"] = f"the {name}"
        send(to_client, reply)
    sys.exit()
for message in [initialize(1), tool_call(2, traceparent(1), tool=name)]:
    send(to_server, message)
    os.read(replies, 65536)
os.wait()
