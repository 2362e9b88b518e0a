"""An OTLP/HTTP backend that prints its URL, then the path and the `x-api-key` of each request."""

import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        os.write(1, f"{self.path} {self.headers['x-api-key']}\n".encode())
        self.send_response_only(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
Thread(target=server.serve_forever, daemon=True).start()
sys.stdin.read()
