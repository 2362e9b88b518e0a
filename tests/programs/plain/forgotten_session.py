"""A server is restarted under its client's session. Usage: forgotten_session.py 400|error keep|renew"""

import json
import secrets
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from messages import encode, initialize, reply_to, tool_call, traceparent
from processes import running

SESSION = secrets.token_hex(8)


class Server(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, body = 200, encode(reply_to(message))
        if self.headers.get("mcp-session-id", SESSION) != SESSION:
            error = {
                "jsonrpc": "2.0",
                "id": message["id"],
                "error": {"code": -32000, "message": "No such session"},
            }
            status, body = (400, b"") if refusal == "400" else (200, encode(error))
        self.send_response_only(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", len(body))
        self.send_header("mcp-session-id", SESSION)
        self.end_headers()
        self.wfile.write(body)


def post(message, session=None):
    """The server's session, unless it refuses."""
    headers = {"content-type": "application/json"} | ({"mcp-session-id": session} if session else {})
    try:
        response = urlopen(Request(url, encode(message), headers))
    except HTTPError:
        return None
    return "result" in json.load(response) and response.headers["mcp-session-id"]


refusal, role = sys.argv[1:3]
if role == "serve":
    server = HTTPServer(("127.0.0.1", int(sys.argv[3])), Server)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    sys.stdin.read()
else:
    with running(Path(__file__), refusal, "serve", "0") as url:
        session = post(initialize(1))
        assert post(tool_call(2, traceparent(2)), session)
    with running(Path(__file__), refusal, "serve", url.rpartition(":")[2]):
        for number in [3, 4, 5]:
            if not post(tool_call(number, traceparent(number)), session) and role == "renew":
                session = post(initialize(9))
