"""Edge cases of `sendmmsg` and `recvmmsg`, each chosen by the first argument."""

import socket
import sys
import time

from lines import split
from messages import encode, reply_to, tool_call, traceparent
from raw_calls import Vector, batch, libc, room

calls = [tool_call(number, traceparent(number)) for number in (1, 2)]
requests = [Vector([encode(call), b"\n"]) for call in calls]

match sys.argv[1:]:
    case ["serve"]:
        # It answers the first call in three pieces, and hangs up on the second.
        listener = socket.create_server(("127.0.0.1", 0))
        print(listener.getsockname()[1], flush=True)
        with listener.accept()[0] as connection, connection.makefile() as lines:
            lines.readline(), lines.readline()
            for piece in split(encode(reply_to(calls[0])) + b"\n", 3):
                time.sleep(0.1)
                connection.send(piece)
    case ["ask", port, flags]:
        connection = socket.create_connection(("127.0.0.1", int(port)))
        batch(libc.sendmmsg, connection.fileno(), requests)
        messages = batch(libc.recvmmsg, connection.fileno(), [room(9, 500, 9) for _ in range(6)], int(flags))
        print(sum(map(len, messages)), flush=True)
        sys.stdin.readline()
    case ["datagrams"]:
        near, far = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
        far.bind(("127.0.0.1", 0))
        near.connect(far.getsockname())
        batch(libc.sendmmsg, near.fileno(), requests)
        print(len(batch(libc.recvmmsg, far.fileno(), [room(1000), room(1000)])))
