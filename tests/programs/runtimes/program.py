"""MCP over HTTPS with the standard library, and so HTTP/1.1 alone. README.md describes the command line."""

import itertools
import json
import os
import random
import ssl
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

ids = itertools.count(1)


def certificate(name):
    return os.path.join(os.environ["TEST_CERTIFICATES"], name)


def new_trace():
    return f"00-{random.getrandbits(128):032x}-{random.getrandbits(64):016x}-01"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        call = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_response_only(200)
        if call["method"] == "initialize":
            self.send_header("mcp-session-id", os.urandom(8).hex())
            result = {"protocolVersion": call["params"]["protocolVersion"]}
        else:
            result = {"content": [{"type": "text", "text": call["params"]["arguments"]["message"]}]}
        body = json.dumps({"result": result, "jsonrpc": "2.0", "id": call["id"]}).encode()
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def serve():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate("server.pem"), certificate("server.key"))
    ThreadingHTTPServer.request_queue_size = 64
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"https://127.0.0.1:{server.server_port}/mcp", flush=True)
    sys.stdin.read()


class Client:
    def __init__(self, url):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(certificate("authority.pem"))
        self.connection = HTTPSConnection(urlsplit(url).netloc, context=context)
        self.session = {}

    def send(self, method, params, traceparent):
        params = {**params, "_meta": {"traceparent": traceparent}}
        call = {"method": method, "params": params, "jsonrpc": "2.0", "id": next(ids)}
        headers = {"content-type": "application/json", **self.session}
        self.connection.request("POST", "/mcp", json.dumps(call), headers)
        response = self.connection.getresponse()
        if method == "initialize":
            self.session = {"mcp-session-id": response.headers["mcp-session-id"]}
        reply = json.load(response)
        assert reply["id"] == call["id"]
        return reply["result"]

    def call(self, message, traceparent, tool="echo"):
        result = self.send("tools/call", {"name": tool, "arguments": {"message": message}}, traceparent)
        assert result["content"][0]["text"] == message

    def run_jobs(self, is_stale):
        opening, self.session = new_trace(), {}
        self.send("initialize", {"protocolVersion": "2025-06-18"}, opening)
        for _ in range(2):
            traceparent = opening if is_stale else new_trace()
            self.call("hello", traceparent)
            self.call("hello", traceparent)

    def repeat(self, count):
        for _ in range(count):
            self.call("hello", new_trace())


def on_new_connections(count, connect, work):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, [connect() for _ in range(count)]))


def load(connect):
    reader = threading.Thread(target=sys.stdin.read, daemon=True)
    reader.start()
    print("loading", flush=True)

    def work(worker):
        calls = 0
        while reader.is_alive():
            traceparent = new_trace()
            worker.call(traceparent * random.randrange(1, 400), traceparent, "deep")
            calls += 1
        return calls

    print(sum(on_new_connections(8, connect, work)))


def take_steps(connect, steps):
    client, steps = connect(), iter(steps)
    for step in steps:
        if step == "pause":
            print("paused", flush=True)
            sys.stdin.readline()
        elif step in ("stale", "fresh"):
            client.run_jobs(step == "stale")
        elif step == "malformed":
            client.call("hello", new_trace()[:-1])
        elif step == "large":
            client.call("x" * (1 << 20), new_trace())
        elif step == "parallel":
            on_new_connections(16, connect, lambda worker: worker.repeat(4))
        elif step == "loop":
            count, start = int(next(steps)), time.perf_counter()
            client.repeat(count)
            print(f"{(time.perf_counter() - start) * 1e6 / count:.1f}", flush=True)
        elif step == "load":
            load(connect)
        else:
            sys.exit(f"unknown step {step}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["server"]:
            serve()
        case ["client", url, "http1", *steps]:
            take_steps(lambda: Client(url), steps)
        case _:
            sys.exit("usage: server | client URL http1 STEP...")
