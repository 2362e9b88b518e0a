"""One thread that keeps 20 connections in step, so no call of OpenSSL is next to its own system call.

It does so twice, and the second round's connections reuse the first's addresses in memory.
"""

import socket
import ssl
import sys

from common import client_context, is_whole, request

context = client_context()


class Connection:
    def __init__(self):
        self.socket = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self.incoming, self.outgoing, server_hostname="127.0.0.1")


def complete(connections, operation):
    """Repeats an operation until it has succeeded on every connection."""
    while connections:
        waiting = []
        for connection in connections:
            try:
                operation(connection.tls)
            except ssl.SSLWantReadError:
                waiting.append(connection)
        for connection in reversed(connections):
            connection.socket.sendall(connection.outgoing.read())
        for connection in waiting:
            connection.incoming.write(connection.socket.recv(65536))
        connections = waiting


def read_reply(tls):
    assert is_whole(tls.read(4096))


def run(numbers):
    connections = [Connection() for _ in range(20)]
    complete(connections, ssl.SSLObject.do_handshake)
    complete(connections, lambda tls: tls.write(request(next(numbers))))
    complete(connections, read_reply)
    for connection in connections:
        connection.socket.close()


run(iter(range(1, 21)))
run(iter(range(21, 41)))
