//! The `OTEL_*` variables are the agent's: they never stop it, and its key goes to no other backend.

use std::collections::BTreeSet;

use correlator_tests::{
    Collector, Observer, Process, Program, Sdk, correlator, plain, python, sequence, shell,
};

use crate::gate::free_port;

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

fn faulty() -> Program {
    plain("client.py pipe initialize stale")
}

fn backend() -> (Process, String) {
    let process = python(Sdk::New, "otlp/key_receiver.py").start();
    let url = process.read_line();
    (process, url)
}

/// The path and the key of the requests that came.
fn received(backend: Process) -> Vec<String> {
    BTreeSet::from_iter(backend.finish().stdout).into_iter().collect()
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_key_goes_to_its_own_backend_or_through_the_gate() {
    let port = free_port();
    let (elsewhere, gate) = ("http://127.0.0.1:9", &*format!("http://127.0.0.1:{port}"));
    for (agents, own_key, expected) in [
        (Some(elsewhere), "", "None"),
        (Some(elsewhere), "x-api-key=own", "own"),
        (Some(gate), "", "agents"),
        (None, "", "agents"),
    ] {
        let (backend, url) = backend();
        let command = correlator(&format!("run --gate {port} --otlp-endpoint {url}"))
            .env(ENDPOINT, agents.unwrap_or(&url))
            .env("OTEL_EXPORTER_OTLP_HEADERS", "x-api-key=agents")
            .env("CORRELATOR_OTLP_HEADERS", own_key);
        let inherits_none = shell(r#"[ -z "$CORRELATOR_OTLP_HEADERS" ]"#);
        let exporter = plain(&format!("many_spans.py {gate} 1 1"));
        let report = Observer::run(command, sequence([faulty(), exporter, inherits_none])).finish();
        assert_eq!(received(backend), ["logs", "traces"].map(|it| format!("/v1/{it} {expected}")));
        assert_eq!(report.exit.stderr.contains("HEADERS is not sent"), expected == "None");
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn values_that_cannot_be_used_stop_neither_the_agent_nor_the_export() {
    let (backend, url) = backend();
    let unusable = [
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "deflate"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "thrift"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "soon"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-api-key=good,bad"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "unix:///socket"),
        ("OTEL_RESOURCE_ATTRIBUTES", "team=a,b"),
    ];
    let command =
        unusable.iter().fold(correlator("run").env(ENDPOINT, url), |it, (name, value)| it.env(name, value));
    let said = Observer::run(command, faulty()).finish().exit.stderr;
    for (name, _) in unusable {
        assert_eq!(said.matches(&format!("{name}: ")).count(), 1, "{name} in {said}");
    }
    assert_eq!(received(backend), ["/v1/logs good"]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn an_exporter_of_none_is_honoured() {
    let (backend, url) = backend();
    Observer::run(correlator("run").env(ENDPOINT, url).env("OTEL_LOGS_EXPORTER", "none"), faulty()).finish();
    assert_eq!(received(backend), ["/v1/traces None"]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn the_agents_settings_lose_no_span_at_the_gate() {
    let http = "http/protobuf";
    for (agents, compression, backends) in
        [("grpc", "gzip", http), ("grpc", "gzip", "grpc"), (http, "deflate", http)]
    {
        let (collector, port) = (Collector::start(backends), free_port());
        let agent = python(Sdk::New, "sdk/cancelled_task.py")
            .env("OTEL_TRACES_EXPORTER", "otlp")
            .env(ENDPOINT, format!("http://127.0.0.1:{port}"))
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", agents)
            .env("OTEL_EXPORTER_OTLP_TIMEOUT", "10")
            .env("OTEL_EXPORTER_OTLP_COMPRESSION", compression);
        let command = correlator(&format!("run --gate {port} --otlp-endpoint {}", collector.url));
        let report = Observer::run(command, agent).finish_with(0);
        report.has_findings(&[("write_after_cancel", "confirmed", 1)]);
        let lines = collector.finish_after(2);
        assert!(lines.iter().any(|line| line == "Name : memory.store"), "{agents} to {backends}: {lines:#?}");
    }
}
