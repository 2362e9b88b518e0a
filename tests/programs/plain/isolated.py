"""For a new network namespace: a server on port 8000 of its own loopback, and a session with it."""

import fcntl
import socket
import struct
import subprocess
import sys
from pathlib import Path

from processes import running

SIOCSIFFLAGS, IFF_UP = 0x8914, 0x1
HERE = Path(__file__).parent

with socket.socket() as any_socket:
    fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
with running(HERE / "http_server.py", "8000") as url:
    subprocess.run([sys.executable, HERE / "client.py", url, *sys.argv[1:]], check=True)
