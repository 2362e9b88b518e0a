"""The spans of a task that is cancelled, and of a memory write that follows. The argument is its status."""

import sys
import time
from uuid import uuid4

from opentelemetry.trace import use_span

from telemetry import tracer

task = tracer.start_span("task", attributes={"a2a.task.id": str(uuid4()), "a2a.task.state": "canceled"})
task.end()
# Beyond the rounding that is allowed for in a span's times.
time.sleep(0.05)
with use_span(task):
    tracer.start_span("memory.store", attributes={"task_status": sys.argv[1]} if sys.argv[1:] else {}).end()
