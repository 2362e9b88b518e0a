//! The whole exporter against a scripted collector.

use std::sync::mpsc;

use opentelemetry_proto::tonic::collector::logs::v1::{
    ExportLogsPartialSuccess, ExportLogsServiceRequest, ExportLogsServiceResponse,
};
use opentelemetry_proto::tonic::logs::v1::LogRecord;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::{Value, json};

use super::super::reply::{LARGEST_REPLY, decompress};
use super::super::signal::{Signal, attribute};
use super::super::{Delivery, Exporter, grpc};
use super::collector::{Answer, Collector, PATIENCE};
use super::{gzip, resolve};

fn start(variables: &[(&str, &str)]) -> (Exporter, mpsc::Receiver<String>) {
    let (warned, warnings) = mpsc::channel();
    let warn = move |warning: &str| drop(warned.send(warning.to_owned()));
    (Exporter::start(resolve(variables).unwrap(), Vec::new(), warn).unwrap(), warnings)
}

fn finding() -> LogRecord {
    LogRecord { event_name: "correlation.finding".into(), ..Default::default() }
}

/// Exports three log records in one batch, and gives the result with the warnings.
fn export(url: &str, variables: &[(&str, &str)]) -> (Delivery, Vec<String>) {
    let (exporter, warnings) = start(&[&[("ENDPOINT", url)], variables].concat());
    (0..3).for_each(|_| exporter.log(finding(), super::super::Priority::Normal));
    (exporter.finish(), warnings.try_iter().collect())
}

fn all_sent() -> Delivery {
    Delivery { logs_sent: 3, ..Default::default() }
}

fn partial_success(rejected_log_records: i64) -> Vec<u8> {
    let partial = ExportLogsPartialSuccess { rejected_log_records, error_message: "too old".into() };
    ExportLogsServiceResponse { partial_success: Some(partial) }.encode_to_vec()
}

#[test]
fn protobuf_arrives_gzipped_with_headers_resource_and_scope() {
    let collector = Collector::start([]);
    let result = export(&collector.url, &[("COMPRESSION", "gzip"), ("HEADERS", "api-key=a%20b")]);
    assert_eq!(result, (all_sent(), vec![]));

    let request = collector.next_request();
    assert_eq!(request.uri(), "/v1/logs");
    assert_eq!(request.headers()["content-type"], "application/x-protobuf");
    assert_eq!(request.headers()["content-encoding"], "gzip");
    assert_eq!(request.headers()["api-key"], "a b");
    assert!(request.body().starts_with(b"\x1f\x8b"));
    let sent = ExportLogsServiceRequest::decode(&*decompress(request.body(), true).unwrap()).unwrap();
    let logs = &sent.resource_logs[0];
    assert_eq!(logs.resource.as_ref().unwrap().attributes, [attribute("service.name", "correlator")]);
    assert_eq!(logs.scope_logs[0].scope.as_ref().unwrap().name, "correlator");
    assert_eq!(logs.scope_logs[0].log_records, vec![finding(); 3]);
}

#[test]
fn json_has_hex_ids_and_a_signal_without_an_endpoint_is_not_counted() {
    let collector = Collector::start([]);
    let (exporter, _) = start(&[("TRACES_ENDPOINT", &collector.url), ("PROTOCOL", "http/json")]);
    exporter.log(finding(), super::super::Priority::Normal);
    exporter.span(Span { span_id: vec![0xab; 8], kind: 2, start_time_unix_nano: 7, ..Default::default() });

    let request = collector.next_request();
    assert_eq!(request.headers()["content-type"], "application/json");
    let sent: Value = serde_json::from_slice(request.body()).unwrap();
    let span = &sent["resourceSpans"][0]["scopeSpans"][0]["spans"][0];
    let fields = json!([span["spanId"], span["kind"], span["startTimeUnixNano"]]);
    assert_eq!(fields, json!(["abababababababab", 2, "7"]));
    assert_eq!(exporter.finish(), Delivery { spans_sent: 1, ..Default::default() });
}

#[test]
fn an_outage_is_retried_and_announced_once() {
    let collector = Collector::start([Answer::http(503, &[], ""), Answer::HangUp]);
    let (delivery, warnings) = export(&collector.url, &[]);
    assert_eq!((delivery, collector.request_count()), (all_sent(), 3));
    let subject = format!("export of log records to {}", collector.url);
    let failed = format!("{subject} failed: HTTP 503 Service Unavailable");
    assert_eq!(warnings, [failed, format!("{subject} works again")]);
}

#[test]
fn a_final_answer_is_not_retried() {
    for (answer, reason) in [
        (Answer::http(400, &[], ""), "HTTP 400"),
        (Answer::http(500, &[], ""), "HTTP 500"),
        (Answer::http(200, &[], "<html>"), "not OTLP"),
        (Answer::http(307, &[("location", "/elsewhere")], ""), "HTTP 307"),
        (Answer::http(503, &[("retry-after", "3000")], ""), "HTTP 503"),
        (Answer::http(503, &[], vec![0; LARGEST_REPLY + 1]), "larger than 4 MiB"),
    ] {
        let collector = Collector::start([answer]);
        let (delivery, warnings) = export(&collector.url, &[]);
        assert_eq!((delivery.logs_dropped, collector.request_count(), warnings.len()), (3, 1, 1), "{reason}");
        assert!(delivery.last_error.unwrap().contains(reason));
    }
}

#[test]
fn partial_success_is_counted_and_not_retried() {
    for (rejected, dropped) in [(2, 2), (0, 0), (-1, 0), (i64::MAX, 3)] {
        let collector = Collector::start([Answer::http(200, &[], partial_success(rejected))]);
        let (delivery, warnings) = export(&collector.url, &[]);
        assert_eq!((delivery.logs_sent, delivery.logs_dropped), (3 - dropped, dropped));
        assert_eq!((delivery.last_error.is_some(), collector.request_count()), (dropped > 0, 1));
        assert!(matches!(&warnings[..], [only] if only.ends_with("too old")), "{warnings:?}");
    }
}

#[test]
fn grpc_reads_its_status_from_headers_or_trailers() {
    let collector = Collector::start([
        Answer::http(200, &[("grpc-status", "14")], ""),
        Answer::grpc(Vec::new(), &[("grpc-status", "10")]),
        Answer::grpc(grpc::frame(&gzip(&partial_success(1)), true), &[("grpc-status", "0")]),
    ]);
    let (delivery, _) = export(&collector.url, &[("PROTOCOL", "grpc"), ("COMPRESSION", "gzip")]);
    assert_eq!((delivery.logs_sent, delivery.logs_dropped), (2, 1));

    let request = collector.next_request();
    assert_eq!((request.version(), collector.request_count()), (http::Version::HTTP_2, 2));
    assert_eq!(request.uri().path(), "/opentelemetry.proto.collector.logs.v1.LogsService/Export");
    assert_eq!(request.headers()["te"], "trailers");
    assert_eq!(request.headers()["grpc-encoding"], "gzip");
    let (prefix, message) = request.body().split_at(5);
    assert_eq!(prefix, [1, 0, 0, 0, u8::try_from(message.len()).unwrap()]);
    let sent = ExportLogsServiceRequest::decode(&*decompress(message, true).unwrap()).unwrap();
    assert_eq!(sent.resource_logs[0].scope_logs[0].log_records.len(), 3);
}

#[test]
fn a_final_grpc_status_is_not_retried() {
    let collector =
        Collector::start([Answer::http(200, &[("grpc-status", "16"), ("grpc-message", "who")], "")]);
    let (delivery, _) = export(&collector.url, &[("PROTOCOL", "grpc")]);
    assert_eq!((delivery.logs_dropped, collector.request_count()), (3, 1));
    assert!(delivery.last_error.unwrap().ends_with("gRPC UNAUTHENTICATED: who"));
}

#[test]
fn a_refused_connection_is_reported_without_the_urls_secrets() {
    // Bound but not listening: connections are refused, and nothing else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let (delivery, warnings) = export(&format!("http://me:secret@{address}/secret?secret"), &[]);
    let error = delivery.last_error.unwrap();
    assert!(error.contains(&format!("http://{address} failed: cannot connect")), "{error}");
    assert!(!error.contains("secret"), "{error}");
    assert_eq!((delivery.logs_dropped, warnings), (3, vec![error]));
}

#[test]
fn finish_gives_up_on_a_silent_collector() {
    let collector = Collector::start([Answer::Silence, Answer::Silence]);
    let (delivery, _) = export(&collector.url, &[("TIMEOUT", "0.05")]);
    assert_eq!((delivery.logs_sent, delivery.logs_dropped), (0, 3));
}

#[test]
fn stuck_spans_neither_displace_nor_delay_logs() {
    let logs = Collector::start([]);
    let traces = Collector::start([Answer::http(429, &[("retry-after", "200")], "")]);
    let (exporter, warnings) = start(&[("LOGS_ENDPOINT", &logs.url), ("TRACES_ENDPOINT", &traces.url)]);
    let flood = 2 * Span::QUEUE_CAPACITY as u64;
    (0..flood).for_each(|_| exporter.span(Span::default()));
    assert!(warnings.recv_timeout(PATIENCE).unwrap().contains("HTTP 429"));

    exporter.log(finding(), super::super::Priority::Normal);
    logs.next_request();
    let delivery = exporter.finish();
    assert_eq!((delivery.logs_sent, delivery.logs_dropped, delivery.spans_dropped), (1, 0, flood));
    assert_eq!(traces.request_count(), 1);
}
