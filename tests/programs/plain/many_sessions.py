"""One fault in each of SESSIONS sessions, and after them three others that it could bury.

orders   both calls of each session repeat the context of its opener
refunds  the same, in one session with one call
billing  30 calls have no context
stock    one call has a malformed context
"""

import itertools
import json
import secrets
import sys
import threading
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from messages import encode, initialize, reply_to, tool_call
from processes import running

numbers = itertools.count(1)


class Server(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        reply = reply_to(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        if "serverInfo" in reply["result"]:
            reply["result"]["serverInfo"]["name"] = sys.argv[2]
        body = encode(reply)
        self.send_response_only(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", len(body))
        self.send_header("mcp-session-id", self.headers["mcp-session-id"] or secrets.token_hex(8))
        self.end_headers()
        self.wfile.write(body)


def fresh_context():
    number = next(numbers)
    return f"00-{number:032x}-{number:016x}-01"


def session(url, opening_context, contexts):
    opener = initialize(1)
    opener["params"]["_meta"] = {"traceparent": opening_context} if opening_context else {}
    headers = {"content-type": "application/json"}
    with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
        for message in [opener, *(tool_call(number, it) for number, it in enumerate(contexts, 2))]:
            connection.request("POST", "/mcp", encode(message), headers)
            response = connection.getresponse()
            response.read()
            headers["mcp-session-id"] = response.headers["mcp-session-id"]


def stale_session(url, calls):
    context = fresh_context()
    session(url, context, [context] * calls)


if sys.argv[1] == "serve":
    server = HTTPServer(("127.0.0.1", 0), Server)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    sys.stdin.read()
else:
    with running(Path(__file__), "serve", "orders") as url:
        for _ in range(int(sys.argv[1])):
            stale_session(url, 2)
    with running(Path(__file__), "serve", "refunds") as url:
        stale_session(url, 1)
    with running(Path(__file__), "serve", "billing") as url:
        session(url, None, [None] * 30)
    with running(Path(__file__), "serve", "stock") as url:
        session(url, fresh_context(), [f"00-{'0' * 32}-{'1' * 16}-01"])
