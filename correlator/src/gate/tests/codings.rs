//! Whatever compression and encoding a sender has chosen, its records reach the backend.

use flate2::read::ZlibEncoder;
use opentelemetry_proto::tonic::collector::{
    logs::v1::ExportLogsServiceRequest, metrics::v1::ExportMetricsServiceRequest,
    trace::v1::ExportTraceServiceRequest,
};
use opentelemetry_proto::tonic::metrics::v1::{metric, number_data_point};
use prost::Message;
use serde_json::json;

use super::*;

#[test]
fn what_came_compressed_goes_on_in_gzip() {
    let backend = Collector::start([]);
    let bench = Bench::before(&backend, "http/protobuf");
    let plain = br#"{"resourceSpans":[]}"#;
    let deflated = all_of(ZlibEncoder::new(&plain[..], flate2::Compression::fast()));
    for (coding, body) in [("gzip", gzip(plain)), ("deflate", deflated)] {
        assert_eq!(
            bench.post(TRACES, &[("content-type", JSON), ("content-encoding", coding)], body).status,
            200
        );
        let request = backend.next_request();
        assert_eq!(request.headers()["content-encoding"], "gzip");
        assert_eq!(all_of(GzDecoder::new(&**request.body())), plain);
    }
    bench.export(JSON, plain);
    assert_eq!(backend.next_request().headers().get("content-encoding"), None);
}

#[test]
fn unknown_compression_passes_as_it_is() {
    let backend = Collector::start([grpc_success()]);
    let headers = [("content-type", PROTOBUF), ("content-encoding", "zstd")];
    assert_eq!(Bench::before(&backend, "grpc").post(TRACES, &headers, b"opaque".into()).status, 200);
    let request = backend.next_request();
    assert_eq!(request.headers()["grpc-encoding"], "zstd");
    assert_eq!(*request.body(), grpc::frame(b"opaque", true));
}

#[test]
fn json_becomes_protobuf_for_a_grpc_backend() {
    let backend = Collector::start([grpc_success(), grpc_success(), grpc_success()]);
    let bench = Bench::before(&backend, "grpc");
    let forwarded = |path, body: serde_json::Value| {
        assert_eq!(bench.post(path, &[("content-type", JSON)], body.to_string().into()).status, 200);
        backend.next_request().into_body().slice(5..)
    };
    let attributes = json!([
        {"key": "n", "value": {"intValue": "7"}},
        {"key": "empty", "value": {"arrayValue": {}}},
        {"key": "nan", "value": {"doubleValue": "NaN"}},
    ]);
    let span = json!({"traceId": "ab".repeat(16), "spanId": "cd".repeat(8), "name": "s", "kind": 2,
        "startTimeUnixNano": "5", "attributes": attributes, "status": {"code": 2}, "future": 1, "parentSpanId": null});
    let spans = forwarded(TRACES, json!({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}));
    let span = &ExportTraceServiceRequest::decode(spans).unwrap().resource_spans[0].scope_spans[0].spans[0];
    assert_eq!(
        (&*span.trace_id, &*span.name, span.start_time_unix_nano, span.attributes.len()),
        (&[0xab; 16][..], "s", 5, 3)
    );

    let logs = forwarded(
        "/v1/logs",
        json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [{"eventName": "e"}]}]}]}),
    );
    assert_eq!(
        ExportLogsServiceRequest::decode(logs).unwrap().resource_logs[0].scope_logs[0].log_records[0]
            .event_name,
        "e"
    );

    let sum = json!({"name": "m", "sum": {"dataPoints": [{"asInt": "3", "attributes": attributes}]}});
    let metrics =
        forwarded("/v1/metrics", json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": [sum]}]}]}));
    let metrics = ExportMetricsServiceRequest::decode(metrics).unwrap();
    let Some(metric::Data::Sum(sum)) = &metrics.resource_metrics[0].scope_metrics[0].metrics[0].data else {
        panic!("{metrics:?}")
    };
    assert_eq!(sum.data_points[0].value, Some(number_data_point::Value::AsInt(3)));
}

#[test]
fn json_that_would_lose_a_value_is_refused() {
    let backend = Collector::start([]);
    let bench = Bench::before(&backend, "grpc");
    for point in [json!({"asDouble": "NaN"}), json!({"asInt": 1, "timeUnixNano": []})] {
        let gauge = json!({"name": "m", "gauge": {"dataPoints": [point]}});
        let body = json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": [gauge]}]}]});
        assert_eq!(bench.post("/v1/metrics", &[("content-type", JSON)], body.to_string().into()).status, 500);
    }
    assert_eq!(backend.request_count(), 0);
}
