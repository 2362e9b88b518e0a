"""Makes a stale call, exports a span to the URL as the service `travel-desk`, and makes a sound call."""

import sys
from urllib.request import Request, urlopen

from channels import connect
from messages import encode, initialize, tool_call, traceparent

resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "travel-desk"}}]}
span = {"traceId": "ab" * 16, "spanId": "cd" * 8}
export = encode({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [span]}]}]})

with connect("pipe", "plain") as (send, replies):
    for message in [initialize(1), tool_call(2, traceparent(1))]:
        send(message)
        next(replies)
    urlopen(Request(f"{sys.argv[1]}/v1/traces", export, {"Content-Type": "application/json"})).close()
    send(tool_call(3, traceparent(3)))
    next(replies)
