"""Exports two spans of tool calls with the official OTLP/gRPC exporter.

Usage: grpc_exporter.py URL none|gzip named|unnamed
"""

import sys

from grpc import Compression
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from telemetry import provider, tracer

url, compression, naming = sys.argv[1:]
compressions = {"none": Compression.NoCompression, "gzip": Compression.Gzip}
exporter = OTLPSpanExporter(url, compression=compressions[compression], timeout=60)
provider.add_span_processor(SimpleSpanProcessor(exporter))
for number in "12":
    # gRPC compresses only a message that becomes smaller.
    attributes = {"mcp.method.name": "tools/call", "padding": "x" * 1000}
    if naming == "named":
        attributes["jsonrpc.request.id"] = number
    tracer.start_span("tools/call echo", attributes=attributes).end()
provider.shutdown()
