"""MCP over HTTPS with the standard library alone. TEST_CERTIFICATES names the directory of the keys."""

import json
import os
import ssl
from http.server import BaseHTTPRequestHandler


def certificate(name):
    return os.path.join(os.environ["TEST_CERTIFICATES"], name)


def client_context():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(certificate("authority.pem"))
    return context


def server_context():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate("server.pem"), certificate("server.key"))
    return context


def request(number, size=0):
    """A tool call in a trace of its own, whose context and id come after `size` bytes of padding."""
    meta = {"traceparent": f"00-{number:032x}-{number:016x}-01"}
    params = {"name": "echo", "arguments": {"message": "x" * size}, "_meta": meta}
    body = json.dumps({"method": "tools/call", "params": params, "jsonrpc": "2.0", "id": number})
    head = f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nX-Call: {number}\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()


def is_whole(reply):
    return reply.endswith(b"}")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps({"result": {"content": []}, "jsonrpc": "2.0", "id": call["id"]})
        head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        self.wfile.write((head + body).encode())

    def log_message(self, *_):
        pass
