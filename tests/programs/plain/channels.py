"""The ways in which the plain client reaches a server. Each gives a `send` function and the replies."""

import gzip
import json
import shlex
import socket
import subprocess
import sys
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

from lines import STYLES
from messages import SECRET, encode
from processes import running

HERE = Path(__file__).parent


def connect(channel, style):
    match channel:
        case "pipe":
            return over_pipes(style)
        case "unix":
            return over_sockets(*socket.socketpair(), style)
        case "tcp4":
            return over_sockets(*tcp_pair(socket.AF_INET, "127.0.0.1"), style)
        case "tcp6":
            return over_sockets(*tcp_pair(socket.AF_INET6, "::1"), style)
        case "http":
            return over_http_to_own_server()
        case pipeline if "SERVER" in pipeline:
            return over_pipeline(pipeline, style)
        case url:
            return over_http(url)


def start_line_server(style, stdio):
    return subprocess.Popen([sys.executable, HERE / "line_server.py", style], stdin=stdio, stdout=stdio)


@contextmanager
def over_pipes(style):
    with start_line_server(style, subprocess.PIPE) as server:
        lines = STYLES[style](server.stdout.fileno(), server.stdin.fileno())
        yield lines.send, iter(lines)


@contextmanager
def over_pipeline(pipeline, style):
    script = pipeline.replace("SERVER", shlex.join([sys.executable, str(HERE / "line_server.py"), style]))
    with subprocess.Popen(script, shell=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        lines = STYLES[style](shell.stdout.fileno(), shell.stdin.fileno())
        yield lines.send, iter(lines)


def tcp_pair(family, host):
    with socket.create_server((host, 0), family=family) as listener:
        near = socket.create_connection(listener.getsockname()[:2])
        return near, listener.accept()[0]


@contextmanager
def over_sockets(near, far, style):
    with start_line_server(style, far), near:
        far.close()
        lines = STYLES[style](near.fileno(), near.fileno())
        try:
            yield lines.send, iter(lines)
        finally:
            near.shutdown(socket.SHUT_WR)


@contextmanager
def over_http_to_own_server():
    with running(HERE / "http_server.py") as url, over_http(url) as channel:
        yield channel


@contextmanager
def over_http(url):
    connection = (HTTPSConnection if url.startswith("https:") else HTTPConnection)(urlsplit(url).netloc)
    headers = {
        "Accept": "application/json, text/event-stream",
        "Accept-Encoding": "gzip",
        "Authorization": f"Bearer {SECRET}",
        "Content-Type": "application/json",
    }
    replies = []

    def send(message):
        connection.request("POST", f"/mcp?key={SECRET}", encode(message), headers)
        response = connection.getresponse()
        if body := response.read():
            headers["Mcp-Session-Id"] = response.headers["Mcp-Session-Id"]
            replies.append(json.loads(gzip.decompress(body)))

    yield send, iter(replies.pop, None)
    connection.close()
