"""Exports so many spans to the URL, each in a trace of its own. Usage: many_spans.py URL EXPORTS SPANS"""

import json
import sys
import urllib.request

url, exports, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
for first in range(1, exports * size + 1, size):
    spans = [{"traceId": f"{n:032x}", "spanId": f"{n:016x}"} for n in range(first, first + size)]
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()
    request = urllib.request.Request(f"{url}/v1/traces", body, {"Content-Type": "application/json"})
    urllib.request.urlopen(request).close()
