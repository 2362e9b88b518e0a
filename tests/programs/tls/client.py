"""A blocking client, which takes the steps after the port on its command line in order.

connect  a new connection
call     a tool call
large    a tool call of 1 MiB
code     print the first bytes of `SSL_write_ex` as this process has them
exec     start again, from a second thread, with the steps that are left
probed   wait until `SSL_write_ex` has a probe
forks    start 1,000 short-lived children, one at a time
pause    print "paused", and wait for a line on standard input
"""

import os
import socket
import sys
import threading
import time

from common import client_context, is_whole, request

# Of x86-64 and of arm64.
BREAKPOINTS = ("cc", "a00020d4")


def code():
    import _ssl
    import ctypes

    library = ctypes.CDLL(getattr(_ssl, "__file__", None))
    return ctypes.string_at(library.SSL_write_ex, 4).hex()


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
        print(code(), flush=True)
    elif step == "probed":
        while not code().startswith(BREAKPOINTS):
            time.sleep(0.01)
    elif step == "exec":
        again = [sys.executable, __file__, port, *steps[number:]]
        thread = threading.Thread(target=os.execv, args=[sys.executable, again])
        thread.start()
        thread.join()
    elif step == "forks":
        for _ in range(1000):
            os.waitpid(os.fork() or time.sleep(0.001) or os._exit(0), 0)
    elif step == "pause":
        print("paused", flush=True)
        sys.stdin.readline()
    else:
        sys.exit(f"unknown step {step}")
