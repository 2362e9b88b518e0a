"""Starts the A2A worker with the remaining options, and plays one scenario against it."""

import argparse
import asyncio
import json
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
from a2a.client import ClientConfig, create_client
from a2a.types import CancelTaskRequest, GetTaskRequest, TaskPushNotificationConfig, TaskState
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor

import over_grpc
import telemetry
from processes import running
from tasks import agent_card, send
from telemetry import tracer


async def three_tasks(worker):
    """The worker is idle before each, which shows on a slow machine too that it has no background job."""
    for _ in range(3):
        await asyncio.sleep(1)
        with tracer.start_as_current_span("task"):
            await send(worker, "finish")


async def two_turns(worker):
    """The second turn comes in a new trace, as when a person answers later."""
    with tracer.start_as_current_span("first turn"):
        task_id = await send(worker, "pause")
    await asyncio.sleep(1)
    with tracer.start_as_current_span("second turn"):
        await send(worker, "finish", task_id)


async def poll_and_cancel(worker):
    with tracer.start_as_current_span("task"):
        task_id = await send(worker, "pause")
        task = await worker.get_task(GetTaskRequest(id=task_id))
        assert task.status.state == TaskState.TASK_STATE_INPUT_REQUIRED
        await cancel(worker, task_id)


async def cancel_before_write(worker):
    with tracer.start_as_current_span("task"):
        await cancel(worker, await send(worker, "remember"))


async def push(worker):
    await hear_of(worker, cancel, "TASK_STATE_CANCELED")


async def push_on_completion(worker):
    await hear_of(worker, lambda worker, task_id: send(worker, "finish", task_id), "TASK_STATE_COMPLETED")


async def hear_of(worker, end, state):
    """Registers a webhook for a paused task, ends the task, and hears of that there."""
    pushed = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            pushed.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response_only(204)
            self.end_headers()

    def wait_for_the_end():
        while state not in str(pushed):
            webhook.handle_request()

    with HTTPServer(("127.0.0.1", 0), Webhook) as webhook, tracer.start_as_current_span("task"):
        task_id = await send(worker, "pause")
        config = TaskPushNotificationConfig(task_id=task_id, url=f"http://127.0.0.1:{webhook.server_port}/")
        await worker.create_task_push_notification_config(config)
        await asyncio.gather(asyncio.to_thread(wait_for_the_end), end(worker, task_id))


async def cancel(worker, task_id):
    task = await worker.cancel_task(CancelTaskRequest(id=task_id))
    assert task.status.state == TaskState.TASK_STATE_CANCELED


SCENARIOS = {
    play.__name__: play
    for play in [three_tasks, two_turns, poll_and_cancel, cancel_before_write, push, push_on_completion]
}


async def main(url):
    config = ClientConfig(
        streaming=options.streaming,
        supported_protocol_bindings=[options.binding],
        httpx_client=httpx.AsyncClient(timeout=60),
        grpc_channel_factory=lambda address: over_grpc.channel(address, "--compressed" in worker_options),
    )
    async with await create_client(agent_card(url, options.binding, options.version), config) as worker:
        await SCENARIOS[options.scenario](worker)


parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("scenario", choices=SCENARIOS)
parser.add_argument("--binding", choices=["JSONRPC", "HTTP+JSON", "GRPC"], default="JSONRPC")
parser.add_argument("--version", choices=["1.0", "0.3"], default="1.0")
parser.add_argument("--streaming", action="store_true")
parser.add_argument("--worker", help="the URL of one that runs already")
options, worker_options = parser.parse_known_args()
if options.binding == "GRPC":
    worker_options.append("--grpc")

HTTPXClientInstrumentor().instrument(tracer_provider=telemetry.provider)
program = Path(__file__).with_name("a2a_worker.py")
with nullcontext(options.worker) if options.worker else running(program, *worker_options) as worker_url:
    asyncio.run(main(worker_url))
