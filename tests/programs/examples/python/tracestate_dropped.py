"""A proxy's list of the headers to pass on lacks `tracestate`."""

from harness import FAULTY, start_tracing
from proxy import send_through

if FAULTY:
    # begin faulty
    # `traceparent` is only half of the context.
    ALLOWED = {"content-type", "a2a-version", "traceparent", "baggage"}

    async def forward(upstream, headers, body):
        headers = {name: value for name, value in headers.items() if name in ALLOWED}
        return await upstream.post("/", headers=headers, content=body)

    # end faulty
else:
    # begin fixed
    ALLOWED = {"content-type", "a2a-version", "traceparent", "tracestate", "baggage"}

    async def forward(upstream, headers, body):
        headers = {name: value for name, value in headers.items() if name in ALLOWED}
        return await upstream.post("/", headers=headers, content=body)

    # end fixed


start_tracing()
send_through(forward)
