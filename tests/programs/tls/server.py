"""A blocking server, with a thread for each connection or, given `fork`, a process. Prints its port."""

import socketserver
import sys
import threading

from common import Handler, server_context

context = server_context()
base = socketserver.ForkingTCPServer if "fork" in sys.argv else socketserver.ThreadingTCPServer


class Server(base):
    request_queue_size = 64

    def finish_request(self, request, client_address):
        with context.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, client_address)


with Server(("127.0.0.1", 0), Handler) as server:
    threading.Thread(target=server.serve_forever, args=[0.05]).start()
    print(server.server_address[1], flush=True)
    sys.stdin.read()
    server.shutdown()
