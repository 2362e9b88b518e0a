"""A stand-in model for a team of agents. It keeps a writer waiting until it is told to go on.

A question names a report, and says to write or to read it. An agent that can delegate is asked to, and any
other to use the memory server.

POST /await/N  returns when N writers have been kept waiting
POST /leave/N  returns when N of them have hung up
POST /release  lets those that are still there write, in turn: the memory server loses parallel writes
"""

import itertools
import json
import re
import select
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "models"))
import spellings
from memory import note

serials = itertools.count(1)
waiting = []
changed = threading.Condition()
written = threading.Semaphore(0)


def has_hung_up(connection):
    return bool(select.select([connection], [], [], 0)[0])


def release_all():
    for release, connection in waiting:
        will_write = not has_hung_up(connection)
        release.set()
        if will_write:
            written.acquire()


def asks_for(prompt, connection):
    if re.search(r'"role": ?"tool"|functionResponse', prompt):
        if '"delegate"' not in prompt:
            written.release()
        return []
    question = re.search(r"Please (write|read) report no\. (\d+)", prompt)
    if '"delegate"' in prompt:
        tool, arguments = "delegate", {"request": question[0]}
    elif question[1] == "read":
        tool, arguments = "read_graph", {}
    else:
        release = threading.Event()
        with changed:
            waiting.append((release, connection))
            changed.notify_all()
        release.wait()
        tool, arguments = "create_entities", note(f"report {question[2]}", "half done")
    return [spellings.Ask(f"call_{next(serials):024}", tool, arguments)]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        kind, pieces = "text/plain", []
        match self.path.split("/"):
            case ["", "await", count]:
                with changed:
                    changed.wait_for(lambda: len(waiting) >= int(count))
            case ["", "leave", count]:
                while sum(has_hung_up(connection) for _, connection in waiting) < int(count):
                    time.sleep(0.05)
            case ["", "release"]:
                release_all()
            case [_, "v1", "traces"]:
                pass
            case _:
                asks = asks_for(body.decode(), self.connection)
                kind, pieces = spellings.reply(
                    self.path, json.loads(body), f"reply_{next(serials):024}", asks
                )
        # An agent that has been cancelled is gone.
        with suppress(ConnectionError):
            self.send_response_only(200)
            self.send_header("content-type", kind)
            self.send_header("content-length", sum(map(len, pieces)))
            self.end_headers()
            self.wfile.write(b"".join(pieces))


ThreadingHTTPServer.request_queue_size = 64
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(f"http://127.0.0.1:{server.server_port}", flush=True)
sys.stdin.read()
