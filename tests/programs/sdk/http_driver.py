"""Starts the HTTP worker with the remaining options, and sends it requests in turn, each in a new trace."""

import argparse
import time
from http.client import HTTPConnection
from pathlib import Path
from secrets import token_hex
from urllib.parse import urlsplit

from processes import running

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--requests", type=int, required=True)
parser.add_argument("--pause", type=float, default=0, help="seconds to wait before each request")
options, worker_options = parser.parse_known_args()

with running(Path(__file__).with_name("http_worker.py"), *worker_options) as url:
    connection = HTTPConnection(urlsplit(url).netloc)
    for _ in range(options.requests):
        time.sleep(options.pause)
        connection.request("POST", "/work", headers={"traceparent": f"00-{token_hex(16)}-{token_hex(8)}-01"})
        assert connection.getresponse().read() == b"hello"
    connection.close()
