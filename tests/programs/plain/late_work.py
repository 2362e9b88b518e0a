"""Plays one way in which work outlasts a cancel. Usage: late_work.py PLAY fault|correct

Each agent, and the tool server that is also their memory, is a process of its own. An agent does no work
until its caller tells it to, so no outcome depends on the speed of the machine.
"""

import json
import secrets
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import Request, urlopen

from processes import running

HERE = Path(__file__)
# Beyond the time for which a write may have been queued, and that in which a cancel may be passed on.
WHILE = 1.2


def post(url, method, params, trace=None, id=1):
    message = {"jsonrpc": "2.0", "method": method, "params": params} | ({"id": id} if id else {})
    headers = {"content-type": "application/json"}
    if trace:
        headers["traceparent"] = f"00-{trace}-{secrets.token_hex(8)}-01"
    return json.loads(urlopen(Request(url, json.dumps(message).encode(), headers)).read() or "{}").get(
        "result"
    )


def send(url, trace):
    message = {"messageId": secrets.token_hex(8), "role": "user", "parts": [{"kind": "text", "text": "go"}]}
    return post(url, "message/send", {"message": message}, trace)


def task(state):
    return {"kind": "task", "id": "task-1", "contextId": "talk-1", "status": {"state": state}}


class Agent(BaseHTTPRequestHandler):
    """`on_cancel` says what it does with a cancel. A ping that names a tool makes it call that."""

    trace = None
    read, pinged = threading.Event(), threading.Event()

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        answer = self.answer(message["method"], message["params"])
        body = json.dumps({"jsonrpc": "2.0", "id": message["id"]} | answer).encode() if answer else b""
        self.send_response_only(200 if answer else 202)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def answer(self, method, params):
        if method in ["message/send", "tools/call"]:
            Agent.trace = self.headers["traceparent"].split("-")[1]
        match method, on_cancel:
            case "message/send", "keep" | "pass-on":
                send(downstream, self.trace)
                return {"result": task("working")}
            case "message/send", _:
                return {"result": task("working")}
            case "tasks/cancel", "pass-on":
                post(downstream, method, params, self.trace)
            case "tasks/cancel", "write-first":
                self.call("create_entities")
            case "tasks/cancel", "agree":
                return {"result": task("working")}
            case "tasks/cancel", "refuse":
                return {"error": {"code": -32002, "message": "not cancelable"}}
            case "tools/call", "answer" | "never-answer":
                self.read.set()
                self.pinged.wait()
                return {"result": {"content": []}} if on_cancel == "answer" else None
            case "tools/call", _:
                return {"result": {"content": []}}
            case "tools/list", _:
                self.read.wait()
                return {"result": {"tools": []}}
            case "notifications/cancelled", _:
                return None
            case "ping", _:
                if params["tool"]:
                    self.call(params["tool"])
                self.pinged.set()
                return {"result": {}}
        return {"result": task("canceled")}

    def call(self, tool):
        entities = [{"name": "plan", "entityType": "note", "observations": ["half done"]}]
        post(downstream, "tools/call", {"name": tool, "arguments": {"entities": entities}}, self.trace)


def agent(on_cancel, downstream=""):
    return running(HERE, "serve", on_cancel, downstream)


def cancel_and_then(front, worker, tool):
    send(front, secrets.token_hex(16))
    post(front, "tasks/cancel", {"id": "task-1"})
    time.sleep(WHILE)
    post(worker, "ping", {"tool": tool})


def delegated(memory, tool):
    with agent("stop", memory) as worker, agent("keep" if is_fault else "pass-on", worker) as front:
        cancel_and_then(front, worker, is_fault and tool)


def direct(memory, faulty, correct, tool):
    with agent(faulty if is_fault else correct, memory) as worker:
        cancel_and_then(worker, worker, tool)


def cancelled_call(memory, on_cancel):
    with agent(on_cancel, memory) as tools, ThreadPoolExecutor() as pool:
        pool.submit(post, tools, "tools/call", {"name": "research"}, secrets.token_hex(16), id=7)
        post(tools, "tools/list", {})
        post(tools, "notifications/cancelled", {"requestId": 7}, id=None)
        time.sleep(WHILE)
        post(tools, "ping", {"tool": is_fault and "create_entities"})


PLAYS = {
    "not_waited_for": lambda memory: delegated(memory, "create_entities"),
    "abandoned": lambda memory: delegated(memory, "lookup"),
    "write_before_reply": lambda memory: direct(memory, "write-first", "stop", None),
    "write_after_agreeing": lambda memory: direct(memory, "agree", "refuse", "create_entities"),
    "work_after_agreeing": lambda memory: direct(memory, "agree", "refuse", "lookup"),
    "call_never_answered": lambda memory: cancelled_call(memory, "never-answer"),
    "call_answered": lambda memory: cancelled_call(memory, "answer"),
}

if sys.argv[1] == "serve":
    on_cancel, downstream = sys.argv[2:]
    server = ThreadingHTTPServer(("127.0.0.1", 0), Agent)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    sys.stdin.read()
else:
    is_fault = sys.argv[2] == "fault"
    with agent("stop") as memory:
        PLAYS[sys.argv[1]](memory)
