"""The steps of a stored job are joined by their trace id alone. Only `--strict` reports that."""

from harness import FAULTY, tracer
from opentelemetry import propagate
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from span_sink import exporting_spans

if FAULTY:
    # begin faulty
    class JobIds(RandomIdGenerator):
        def generate_trace_id(self):
            # With the job's trace id and no parent, each step is another root.
            return int(stored_job["traceparent"].split("-")[1], 16)

    provider = TracerProvider(id_generator=JobIds())

    def step_span(name):
        return provider.get_tracer("steps").start_as_current_span(name)

    # end faulty
else:
    # begin fixed
    provider = TracerProvider()

    def step_span(name):
        parent = propagate.extract(stored_job)
        return provider.get_tracer("steps").start_as_current_span(name, parent)

    # end fixed


with exporting_spans() as processor:
    provider.add_span_processor(processor)
    with tracer.start_as_current_span("accept job"):
        propagate.inject(stored_job := {})
    for step in ["pack", "ship"]:
        with step_span(step):
            print(step)
