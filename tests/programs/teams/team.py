"""Starts a chain of three agents of one framework, and gives the first four tasks at once.

Usage: team.py adk|strands PLAY --tracing none|context|spans [--forward] [--untraced-caller] [--pause]

It prints the names of the entries that the last agent has stored.
"""

import argparse
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.request import Request, urlopen

from processes import running

HERE = Path(__file__).parent
REPORTS = [1, 2, 3, 4]
# Longer than a cancel is given to be passed on.
WHILE = 1.2


def post(url, body=None, headers=None):
    headers = {"content-type": "application/json"} | (headers or {})
    return urlopen(Request(url, json.dumps(body).encode(), headers), timeout=100).read()


class Agent:
    """ADK speaks A2A 1.0, and Strands 0.3."""

    def __init__(self, url):
        self.url, self.is_new = url, options.framework == "adk"

    def ask(self, methods, params, trace=None):
        headers = {"a2a-version": "1.0"} if self.is_new else {}
        if not options.untraced_caller:
            headers["traceparent"] = f"00-{trace or secrets.token_hex(16)}-{secrets.token_hex(8)}-01"
        request = {
            "jsonrpc": "2.0",
            "id": secrets.token_hex(4),
            "method": methods[self.is_new],
            "params": params,
        }
        result = json.loads(post(self.url, request, headers))["result"]
        return result.get("task", result)

    def send(self, verb, report, trace=None):
        message = {
            "messageId": secrets.token_hex(16),
            "role": "ROLE_USER" if self.is_new else "user",
            "parts": [{"text": f"Please {verb} report no. {report}"}],
        }
        at_once = {"returnImmediately": True} if self.is_new else {"blocking": False}
        return self.ask(
            ["message/send", "SendMessage"], {"message": message, "configuration": at_once}, trace
        )["id"]

    def cancel(self, task):
        assert "canceled" in self.ask(["tasks/cancel", "CancelTask"], {"id": task})["status"]["state"].lower()

    def finish(self, task):
        while (
            not (state := self.ask(["tasks/get", "GetTask"], {"id": task})["status"]["state"])
            .lower()
            .endswith("completed")
        ):
            assert state.lower().endswith(("submitted", "working")), state
            time.sleep(0.1)


def stored():
    lines = store.read_text().splitlines() if store.exists() else []
    return sorted(json.loads(line)["name"] for line in lines)


def release(cancelled):
    """Lets the writers go on, once the cancels have got as far as they will."""
    if options.forward:
        post(f"{model}/leave/{cancelled}")
    time.sleep(WHILE)
    post(f"{model}/release")


def cancel_two(front):
    """Two of the four are cancelled, and then a fifth task reads the memory."""
    tasks = [front.send("write", report) for report in REPORTS]
    post(f"{model}/await/4")
    for task in tasks[::2]:
        front.cancel(task)
    release(cancelled=2)
    for task in tasks[1::2]:
        front.finish(task)
    front.finish(front.send("read", 1))


def ask_again(front):
    """Each is cancelled, and asked again in the same trace."""
    traces = {report: secrets.token_hex(16) for report in REPORTS}
    first = [front.send("write", *each) for each in traces.items()]
    post(f"{model}/await/4")
    for task in first:
        front.cancel(task)
    finish_all(front, [front.send("write", *each) for each in traces.items()])


def hedge(front):
    """Each is asked twice in one trace, and one of the two is cancelled."""
    traces = {report: secrets.token_hex(16) for report in REPORTS}
    pairs = [[front.send("write", *each) for _ in range(2)] for each in traces.items()]
    post(f"{model}/await/8")
    for index, pair in enumerate(pairs):
        front.cancel(pair.pop(index % 2))
    finish_all(front, [task for [task] in pairs])


def finish_all(front, tasks):
    post(f"{model}/await/8")
    release(cancelled=4)
    for task in tasks:
        front.finish(task)
    front.finish(front.send("read", 1))


PLAYS = {play.__name__: play for play in [cancel_two, ask_again, hedge]}
parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("framework", choices=["adk", "strands"])
parser.add_argument("play", choices=PLAYS)
parser.add_argument("--forward", action="store_true")
parser.add_argument("--untraced-caller", action="store_true")
parser.add_argument("--pause", action="store_true", help="begin when standard input closes")
options, agent_options = parser.parse_known_args()

with ExitStack() as stack:
    store = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "memory.jsonl"
    model = stack.enter_context(running(HERE / "slow_model.py"))
    command = [sys.executable, HERE / f"{options.framework}_agent.py", "--model", model, "--store", store]
    command += agent_options + ["--forward"] * options.forward
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"GOOGLE_API_KEY": "none"}
    agents = [stack.enter_context(subprocess.Popen(command, env=environment, **pipes)) for _ in range(3)]
    url = ""
    for agent in agents:
        print(url, file=agent.stdin, flush=True)
        url = agent.stdout.readline().strip()
    if options.pause:
        print("paused", flush=True)
        sys.stdin.read()
    PLAYS[options.play](Agent(url))
    print(stored())
