"""A2A over grpcio, which has its own BoringSSL. README.md describes the command line."""

import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import grpc
from a2a.types import a2a_pb2, a2a_pb2_grpc

from program import certificate, new_trace, take_steps


def read(name):
    return Path(certificate(name)).read_bytes()


class Echo(a2a_pb2_grpc.A2AServiceServicer):
    def SendMessage(self, request, _):
        parts = request.message.parts
        message = a2a_pb2.Message(message_id=str(uuid.uuid4()), role=a2a_pb2.ROLE_AGENT, parts=parts)
        return a2a_pb2.SendMessageResponse(message=message)


def serve():
    server = grpc.server(ThreadPoolExecutor(8))
    a2a_pb2_grpc.add_A2AServiceServicer_to_server(Echo(), server)
    keys = grpc.ssl_server_credentials([(read("server.key"), read("server.pem"))])
    port = server.add_secure_port("127.0.0.1:0", keys)
    server.start()
    print(f"https://127.0.0.1:{port}", flush=True)
    sys.stdin.read()
    server.stop(grace=None).wait()


class Client:
    def __init__(self, url):
        trust = grpc.ssl_channel_credentials(read("authority.pem"))
        own_connection = [("grpc.use_local_subchannel_pool", 1)]
        self.channel = grpc.secure_channel(urlsplit(url).netloc, trust, own_connection)
        self.stub = a2a_pb2_grpc.A2AServiceStub(self.channel)

    def call(self, text, traceparent, _tool=None):
        parts = [a2a_pb2.Part(text=text)]
        message = a2a_pb2.Message(message_id=str(uuid.uuid4()), role=a2a_pb2.ROLE_USER, parts=parts)
        request = a2a_pb2.SendMessageRequest(message=message)
        reply = self.stub.SendMessage(request, metadata=[("traceparent", traceparent)])
        assert reply.message.parts[0].text == text

    def repeat(self, count):
        for _ in range(count):
            self.call("hello", new_trace())


match sys.argv[1:]:
    case ["server"]:
        serve()
    case ["client", url, "http2", *steps]:
        take_steps(lambda: Client(url), steps)
    case _:
        sys.exit("usage: server | client URL http2 STEP...")
