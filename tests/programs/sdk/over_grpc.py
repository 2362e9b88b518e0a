"""Both ends of A2A's gRPC binding, with OpenTelemetry's interceptors.

With TEST_CERTIFICATES, the directory of the keys, they use TLS.
"""

import asyncio
import os
import sys
from pathlib import Path

import grpc
from a2a.compat.v0_3 import a2a_v0_3_pb2_grpc
from a2a.compat.v0_3.grpc_handler import CompatGrpcHandler
from a2a.server.request_handlers.grpc_handler import GrpcHandler
from a2a.types import a2a_pb2_grpc
from opentelemetry.instrumentation.grpc import aio_client_interceptors, aio_server_interceptor

import telemetry

KEYS = os.environ.get("TEST_CERTIFICATES")


def read(name):
    return Path(KEYS, name).read_bytes()


def channel(address, compressed):
    options = {
        "compression": grpc.Compression.Gzip if compressed else None,
        "interceptors": aio_client_interceptors(tracer_provider=telemetry.provider),
    }
    if not KEYS:
        return grpc.aio.insecure_channel(address, **options)
    return grpc.aio.secure_channel(address, grpc.ssl_channel_credentials(read("authority.pem")), **options)


def listen(server):
    if not KEYS:
        return server.add_insecure_port("127.0.0.1:0")
    keys = grpc.ssl_server_credentials([(read("server.key"), read("server.pem"))])
    return server.add_secure_port("127.0.0.1:0", keys)


async def serve(handler_at, compressed):
    """Serves both versions of the protocol until standard input closes."""
    server = grpc.aio.server(
        compression=grpc.Compression.Deflate if compressed else None,
        interceptors=[aio_server_interceptor(tracer_provider=telemetry.provider)],
    )
    address = f"127.0.0.1:{listen(server)}"
    handler = handler_at(address)
    a2a_pb2_grpc.add_A2AServiceServicer_to_server(GrpcHandler(handler), server)
    a2a_v0_3_pb2_grpc.add_A2AServiceServicer_to_server(CompatGrpcHandler(handler), server)
    await server.start()
    print(address, flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await server.stop(grace=60)
