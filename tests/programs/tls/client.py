"""A blocking client, which takes the steps after the port on its command line in order.

connect  a new connection
call     a tool call
large    a tool call of 1 MiB
code     print the first bytes of `SSL_write_ex` as this process has them
pause    print "paused", and wait for a line on standard input
"""

import socket
import sys

from common import client_context, is_whole, request

port, *steps = sys.argv[1:]
context = client_context()
for number, step in enumerate(steps, 1):
    if step == "connect":
        plain = socket.create_connection(("127.0.0.1", int(port)))
        connection = context.wrap_socket(plain, server_hostname="127.0.0.1")
    elif step in ("call", "large"):
        connection.sendall(request(number, 1 << 20 if step == "large" else 0))
        assert is_whole(connection.recv(4096))
    elif step == "code":
        import _ssl
        import ctypes

        library = ctypes.CDLL(getattr(_ssl, "__file__", None))
        print(ctypes.string_at(library.SSL_write_ex, 4).hex(), flush=True)
    elif step == "pause":
        print("paused", flush=True)
        sys.stdin.readline()
    else:
        sys.exit(f"unknown step {step}")
