"""Writes enough text into a pipe to have it muted, then one faulty request, and exits.

With `buffered`, the request shares its write with a line of the log.
"""

import os
import subprocess
import sys
import time

from messages import encode, tool_call, traceparent

reader = subprocess.Popen(["wc", "-c"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
pipe = reader.stdin.fileno()
for _ in range(150):
    os.write(pipe, b"starting up, please wait\n" * 2600)
    time.sleep(0.002)
# Within the second for which the stream is muted, and after correlator has caught up.
time.sleep(0.4)
os.write(pipe, b"ready\n")
log = b"serving\n" if "buffered" in sys.argv else b""
os.write(pipe, log + encode(tool_call(1, traceparent(1).upper())) + b"\n")
reader.communicate()
