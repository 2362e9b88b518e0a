"""What no node observes: a user, and a proxy between the two agents.

Usage: outside.py FRONT WORKER strip|pass, which says what the proxy does with `traceparent`. The user has one
task delegated through the proxy and one directly, and cancels the second in a trace of its own.
"""

import json
import secrets
import sys
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.request import Request, urlopen

front, worker, treatment = sys.argv[1:]


class Proxy(BaseHTTPRequestHandler):
    def do_POST(self):
        # A network takes time. Without it, a busy machine can see the arrival before the send has returned.
        time.sleep(0.1)
        dropped = {"host", "traceparent"} if treatment == "strip" else {"host"}
        headers = {name: value for name, value in self.headers.items() if name.lower() not in dropped}
        reply = urlopen(Request(worker, self.rfile.read(int(self.headers["Content-Length"])), headers)).read()
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


def ask(method, params):
    traceparent = f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-01"
    headers = {"Content-Type": "application/json", "A2A-Version": "1.0", "traceparent": traceparent}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    return json.load(urlopen(Request(front, body.encode(), headers)))["result"]


def delegate_to(url):
    message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": url}]}
    task = ask("SendMessage", {"message": message})["task"]
    assert task["status"]["state"] == "TASK_STATE_INPUT_REQUIRED", task
    return task["id"]


proxy = ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
Thread(target=proxy.serve_forever, daemon=True).start()
delegate_to(f"http://127.0.0.1:{proxy.server_port}")
assert ask("CancelTask", {"id": delegate_to(worker)})["status"]["state"] == "TASK_STATE_CANCELED"
