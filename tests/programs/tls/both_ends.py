"""A process that makes one call to itself."""

import socket
import threading

from common import Handler, client_context, is_whole, request, server_context


def serve():
    accepted, address = listener.accept()
    with server_context().wrap_socket(accepted, server_side=True) as secured:
        Handler(secured, address, None)


listener = socket.create_server(("127.0.0.1", 0))
threading.Thread(target=serve).start()
plain = socket.create_connection(listener.getsockname())
with client_context().wrap_socket(plain, server_hostname="127.0.0.1") as connection:
    connection.sendall(request(1))
    assert is_whole(connection.recv(4096))
