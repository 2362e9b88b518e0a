"""Both ends of A2A's gRPC binding, with OpenTelemetry's interceptors."""

import asyncio
import sys

import grpc
from a2a.compat.v0_3 import a2a_v0_3_pb2_grpc
from a2a.compat.v0_3.grpc_handler import CompatGrpcHandler
from a2a.server.request_handlers.grpc_handler import GrpcHandler
from a2a.types import a2a_pb2_grpc
from opentelemetry.instrumentation.grpc import aio_client_interceptors, aio_server_interceptor

import telemetry


def channel(address, compressed):
    return grpc.aio.insecure_channel(
        address,
        compression=grpc.Compression.Gzip if compressed else None,
        interceptors=aio_client_interceptors(tracer_provider=telemetry.provider),
    )


async def serve(handler_at, compressed):
    """Serves both versions of the protocol until standard input closes."""
    server = grpc.aio.server(
        compression=grpc.Compression.Deflate if compressed else None,
        interceptors=[aio_server_interceptor(tracer_provider=telemetry.provider)],
    )
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    handler = handler_at(address)
    a2a_pb2_grpc.add_A2AServiceServicer_to_server(GrpcHandler(handler), server)
    a2a_v0_3_pb2_grpc.add_A2AServiceServicer_to_server(CompatGrpcHandler(handler), server)
    await server.start()
    print(address, flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await server.stop(grace=60)
