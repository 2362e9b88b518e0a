//! Findings and suspect calls arrive at an OTLP backend, in the trace that they concern.

use std::path::Path;

use correlator_tests::{Collector, Observer, Program, Sdk, correlator, plain, python, shell, traceparent};
use serde_json::{Value, json};
use tempfile::TempDir;

const RULE: &str = "session_scoped_context";

/// Observes four requests, of which the last two repeat the opener's context.
fn export(correlator: Program) {
    let program = plain("client.py pipe initialize call stale stale");
    Observer::run(correlator, program).finish().has_only(RULE, "suspected", 2);
}

/// The trace id and the parent id that the stale calls carry.
fn stale_ids() -> (String, String) {
    let context = traceparent(1);
    (context[3..35].to_owned(), context[36..52].to_owned())
}

fn count(lines: &[String], expected: &str) -> usize {
    lines.iter().filter(|line| *line == expected).count()
}

fn assert_collector_receives(protocol: &str) {
    let collector = Collector::start(protocol);
    export(correlator(&format!("run --otlp-protocol {protocol} --otlp-endpoint {}", collector.url)));
    let lines = collector.finish_after(2);
    let (trace_id, parent_id) = stale_ids();
    let logs = count(&lines, "EventName: correlation.finding");
    assert!(logs > 0, "{lines:#?}");
    for (line, expected) in [
        (format!("Trace ID : {trace_id}"), logs + 2),
        (format!("-> correlation.reason: Str({RULE})"), logs + 2),
        (format!("Span ID : {parent_id}"), logs),
        (format!("Parent ID : {parent_id}"), 2),
        ("Name : tools/call echo".to_owned(), 2),
    ] {
        assert_eq!(count(&lines, &line), expected, "`{line}` in {lines:#?}");
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn collector_receives_http_protobuf() {
    assert_collector_receives("http/protobuf");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn collector_receives_http_json() {
    assert_collector_receives("http/json");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn collector_receives_grpc() {
    assert_collector_receives("grpc");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn all_calls_become_spans_on_request() {
    let collector = Collector::start("http/protobuf");
    export(correlator("run --otlp-spans all --otlp-endpoint").arg(&collector.url));
    let lines = collector.finish_after(4);
    assert_eq!(count(&lines, "Name : initialize"), 1, "{lines:#?}");
    assert_eq!(count(&lines, "Name : tools/call echo"), 3, "{lines:#?}");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_span_has_its_parents_tracestate_and_says_how_its_call_failed() {
    let collector = Collector::start("http/protobuf");
    let command = correlator("run --otlp-spans all --otlp-endpoint").arg(&collector.url);
    Observer::run(command, plain("client.py pipe call refused")).finish().is_quiet();
    let lines = collector.finish_after_all(0, 2);
    for line in
        ["TraceState : vendor=1", "-> error.type: Str(-32602)", "-> rpc.response.status_code: Str(-32602)"]
    {
        assert_eq!(count(&lines, line), 1, "`{line}` in {lines:#?}");
    }
}

/// Writes `authority.pem`, and `server.pem` with `server.key` for 127.0.0.1.
fn make_certificates(directory: &Path) {
    let script = r#"
        cd "$1"
        new="openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        $new -subj /CN=authority -keyout authority.key -out authority.pem &&
        $new -subj /CN=server -keyout server.key -out server.pem -CA authority.pem -CAkey authority.key \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"#;
    shell(script).arg(directory).run().has_code(0);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn standard_variables_reach_a_tls_receiver_after_a_503() {
    let directory = TempDir::new().unwrap();
    let file = |name| directory.path().join(name);
    make_certificates(directory.path());
    let receiver =
        python(Sdk::New, "otlp/tls_receiver.py").arg(file("server.pem")).arg(file("server.key")).start();
    export(
        correlator("run")
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.read_line())
            .env("OTEL_EXPORTER_OTLP_CERTIFICATE", file("authority.pem"))
            .env("OTEL_EXPORTER_OTLP_HEADERS", "x-api-key=open%20sesame"),
    );
    let received: Value = serde_json::from_str(&receiver.finish().has_code(0).stdout.concat()).unwrap();
    let list = |name: &str| received[name].as_array().unwrap();
    let (trace_id, parent_id) = stale_ids();

    assert_eq!(list("refused").len(), 2, "{received}");
    assert!(list("api_keys").iter().all(|key| key == "open sesame"), "{received}");

    let log = list("logs").last().expect("a log record");
    assert_eq!(log["event_name"], "correlation.finding");
    assert_eq!(json!([log["trace_id"], log["span_id"]]), json!([trace_id, parent_id]));
    assert_eq!(log["attributes"]["correlation.reason"], RULE);
    assert_eq!(log["attributes"]["correlation.level"], "suspected");

    assert_eq!(list("spans").len(), 2, "{received}");
    for span in list("spans") {
        assert_eq!(json!([span["trace_id"], span["parent_span_id"]]), json!([trace_id, parent_id]));
        let attributes = &span["attributes"];
        assert_eq!(attributes["correlation.suspect"], true);
        assert_eq!(attributes["correlation.reason"], RULE);
        assert_eq!(attributes["correlation.level"], "suspected");
        assert_eq!(attributes["correlation.received_traceparent"], traceparent(1));
        assert_eq!(attributes["mcp.method.name"], "tools/call");
    }
}
