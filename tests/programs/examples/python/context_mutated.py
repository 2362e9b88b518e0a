"""A proxy tidies the `tracestate` that it passes on, and sorts its members."""

from harness import FAULTY, start_tracing
from proxy import send_through

if FAULTY:
    # begin faulty
    async def forward(upstream, headers, body):
        if "tracestate" in headers:
            members = [member.strip() for member in headers["tracestate"].split(",")]
            # The order says which vendor wrote last.
            headers["tracestate"] = ",".join(sorted(members))
        return await upstream.post("/", headers=headers, content=body)

    # end faulty
else:
    # begin fixed
    async def forward(upstream, headers, body):
        if "tracestate" in headers:
            members = [member.strip() for member in headers["tracestate"].split(",")]
            headers["tracestate"] = ",".join(members)
        return await upstream.post("/", headers=headers, content=body)

    # end fixed


start_tracing()
send_through(forward)
