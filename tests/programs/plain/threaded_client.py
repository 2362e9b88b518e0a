"""Threads that make stateless calls, each on a new connection. Usage: threaded_client.py THREADS CALLS."""

import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from messages import encode, tool_call, traceparent
from processes import running

threads, calls = map(int, sys.argv[1:])


def call(number):
    message = tool_call(number, traceparent(1))
    message["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28"
    connection = HTTPConnection(urlsplit(url).netloc)
    connection.request("POST", "/mcp", encode(message), {"Content-Type": "application/json"})
    assert connection.getresponse().read()
    connection.close()


with running(Path(__file__).with_name("http_server.py")) as url, ThreadPoolExecutor(threads) as pool:
    list(pool.map(call, range(threads * calls)))
