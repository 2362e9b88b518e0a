"""Routes spans by their trace ids alone, as the Collector's load-balancing exporter does.

Usage: router.py GATE... It is the gates' TLS client, by the standard variables. It prints its URL, and then
the name of each span that a gate has taken.
"""

import os
import ssl
import sys
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.request import Request, urlopen

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

gates = sys.argv[1:]
tls = ssl.create_default_context(cafile=os.environ["OTEL_EXPORTER_OTLP_CERTIFICATE"])
tls.load_cert_chain(*(os.environ[f"OTEL_EXPORTER_OTLP_CLIENT_{name}"] for name in ["CERTIFICATE", "KEY"]))


def route(resource, scope, span):
    export = ExportTraceServiceRequest()
    export.resource_spans.add(resource=resource).scope_spans.add(scope=scope, spans=[span])
    url = f"{gates[zlib.crc32(span.trace_id) % len(gates)]}/v1/traces"
    headers = {"Content-Type": "application/x-protobuf"}
    urlopen(Request(url, export.SerializeToString(), headers), context=tls).read()
    os.write(1, f"{span.name}\n".encode())


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        export = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
        for group in export.resource_spans:
            for scope in group.scope_spans:
                for span in scope.spans:
                    route(group.resource, scope.scope, span)
        self.send_response_only(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
Thread(target=server.serve_forever, daemon=True).start()
sys.stdin.read()
