"""An OTLP/HTTP receiver over TLS that refuses each signal once with 503.

Usage: tls_receiver.py CERTIFICATE KEY. When standard input closes, it prints what it received as one
line of JSON, decoded by the reference protobuf definitions.
"""

import json
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

received = {"refused": [], "api_keys": [], "logs": [], "spans": []}


def describe(item, **fields):
    values = {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in item.attributes}
    return {"trace_id": item.trace_id.hex(), "span_id": item.span_id.hex(), "attributes": values, **fields}


def keep_logs(body):
    for resource in ExportLogsServiceRequest.FromString(body).resource_logs:
        for scope in resource.scope_logs:
            received["logs"] += [describe(log, event_name=log.event_name) for log in scope.log_records]


def keep_spans(body):
    for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
        for scope in resource.scope_spans:
            received["spans"] += [
                describe(span, name=span.name, parent_span_id=span.parent_span_id.hex())
                for span in scope.spans
            ]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        received["api_keys"].append(self.headers["x-api-key"])
        if self.path in received["refused"]:
            {"/v1/logs": keep_logs, "/v1/traces": keep_spans}[self.path](body)
            self.send_response_only(200)
        else:
            received["refused"].append(self.path)
            self.send_response_only(503)
        self.send_header("Content-Type", "application/x-protobuf")
        self.send_header("Content-Length", "0")
        self.end_headers()


tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(sys.argv[1], sys.argv[2])
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
server.socket = tls.wrap_socket(server.socket, server_side=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(f"https://127.0.0.1:{server.server_port}", flush=True)
sys.stdin.read()
print(json.dumps(received, default=repr))
