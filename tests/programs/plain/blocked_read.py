"""Reads a request through a descriptor that is closed, or replaced, while the read waits."""

import os
import sys
import threading
import time
from pathlib import Path

from messages import encode, tool_call, traceparent

(server_in, client_out), (_, server_out), (other, _) = os.pipe(), os.pipe(), os.pipe()
reader = threading.Thread(target=os.read, args=[server_in, 4096])
reader.start()
while "pipe" not in Path(f"/proc/self/task/{reader.native_id}/wchan").read_text():
    time.sleep(0.01)
if sys.argv[1] == "close":
    os.close(server_in)
else:
    os.dup2(other, server_in)
os.write(client_out, encode(tool_call(1, traceparent(1))) + b"\n")
reader.join()
os.write(server_out, encode({"jsonrpc": "2.0", "id": 1, "error": {"code": 1, "message": "no"}}) + b"\n")
