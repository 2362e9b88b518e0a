# An OpenTelemetry Collector (contrib) that routes spans by trace id to `correlator gate` replicas.
# docs/fleet.md explains it. Run as many Collectors as you need: all choose the same gate for one id.
#
#   CORRELATOR_GATES  the gates' headless Service, such as correlator-gate.correlator.svc.cluster.local
#   BACKEND           the base URL of your OTLP/HTTP backend
#   POD_IP            this Collector's own address

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:POD_IP}:4317
        # A gate believes the join records that it is given, so give certificates to your nodes only.
        # An application that you admit for its spans could forge those records too.
        tls:
          cert_file: /run/tls/tls.crt
          key_file: /run/tls/tls.key
          reload_interval: 1h
          client_ca_file: /run/tls/ca.crt
          client_ca_file_reload: true

processors:
  memory_limiter:
    check_interval: 1s
    limit_percentage: 80
    spike_limit_percentage: 20

exporters:
  load_balancing:
    routing_key: traceID
    resolver:
      dns:
        hostname: ${env:CORRELATOR_GATES}
        port: "4317"
        interval: 5s
    protocol:
      otlp:
        # The gate cannot read zstd or snappy.
        compression: gzip
        # The gate answers only once its backend has, which it gives ten seconds.
        timeout: 15s
        tls:
          ca_file: /run/tls/ca.crt
          cert_file: /run/tls/tls.crt
          key_file: /run/tls/tls.key
          reload_interval: 1h
          # The resolver gives addresses, and the gates' certificate has the Service's name.
          server_name_override: ${env:CORRELATOR_GATES}
        # Routing cuts each export into small ones, which this puts together again.
        sending_queue:
          sizer: items
          queue_size: 100000
          batch:
            flush_timeout: 200ms
            sizer: items
            min_size: 512
            max_size: 2048
  otlp_http/backend:
    endpoint: ${env:BACKEND}

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [load_balancing]
    # The nodes' own findings need no gate.
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/backend]
