//! `--metrics-listen`, scraped by Prometheus.

use std::net::TcpListener;

use correlator_tests::{
    Collector, Observer, Process, Prometheus, Sdk, correlator, http_get, plain, promtool, python,
};
use nix::sys::signal::Signal;

use crate::files::Directory;
use crate::loss::order;

pub fn address_of(process: &mut Process) -> String {
    process.wait_until_it_says("metrics are at http://").replace("/metrics", "")
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn prometheus_scrapes_a_watch_and_its_alert_fires() {
    let mut agent = plain("client.py pipe pause initialize stale stale call pause").start();
    assert_eq!(agent.read_line(), "paused");
    // It answers every export with 404.
    let collector = Collector::start("http/protobuf");
    let watch = correlator(&format!("watch --strict --metrics-listen 0 --pid {}", agent.pid()));
    let mut observer = Observer::watch(watch.arg("--otlp-endpoint").arg(format!("{}/wrong", collector.url)));
    let address = address_of(&mut observer.process);
    let mut prometheus = Prometheus::scraping(&address);
    prometheus.wait_for("sum(correlator_findings) + sum(correlator_calls_total) == 0");

    agent.write_line("");
    assert_eq!(agent.read_line(), "paused");
    for query in [
        r#"correlator_calls_total{protocol="mcp", outcome="ok"} == 4"#,
        "correlator_calls_with_context_total == 4",
        "correlator_sessions_total == 1",
        r#"correlator_suspect_calls_total{rule="session_scoped_context"} == 2"#,
        r#"correlator_findings{rule="session_scoped_context", level="confirmed"} == 1"#,
        r#"correlator_export_dropped_total{signal="traces"} == 2"#,
        r#"correlator_export_failures_total{signal="logs"} > 0"#,
        "correlator_lost_bytes_total == 0",
    ] {
        prometheus.wait_for(query);
    }
    let alerts =
        prometheus.wait_for(r#"ALERTS{alertname="CorrelatorConfirmedFinding", alertstate="firing"}"#);
    assert_eq!(alerts.iter().map(|alert| &alert["rule"]).collect::<Vec<_>>(), ["session_scoped_context"]);

    assert_eq!(http_get(&address, "/healthz"), (200, "ok\n".into()));
    let mut lint = promtool("check metrics");
    lint.write_line(http_get(&address, "/metrics").1.trim_end());
    lint.finish().has_code(0);
    agent.finish().has_code(0);
    observer.finish();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn metrics_of_the_gate_count_spans() {
    let collector = Collector::start("http/protobuf");
    let mut gate =
        correlator("gate --listen 0 --metrics-listen 0 --otlp-endpoint").arg(&collector.url).start();
    let mut prometheus = Prometheus::scraping(&address_of(&mut gate));
    let url = format!("http://{}", gate.wait_until_it_says("the gate listens on "));
    crate::spans::exporting(python(Sdk::New, "sdk/cancelled_task.py"), &url, "http/protobuf")
        .run()
        .has_code(0);
    prometheus.wait_for("correlator_spans_total == 2");
    prometheus.wait_for(r#"correlator_export_sent_total{signal="logs"} > 0"#);
    gate.signal(Signal::SIGTERM);
    gate.finish().has_code(0);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_watch_that_is_stopping_is_alive_and_not_ready() {
    // It never answers, so the last export keeps correlator waiting.
    let backend = TcpListener::bind("127.0.0.1:0").unwrap();
    let options = format!("--metrics-listen 0 --otlp-endpoint http://{}", backend.local_addr().unwrap());
    let directory = Directory::new();
    let (mut target, mut watch) = directory.watching(&options);
    let address = address_of(&mut watch);
    watch.wait_for("readiness", || (http_get(&address, "/readyz").0 == 200).then_some(()));
    order(&mut target, "stale");
    watch.signal(Signal::SIGTERM);
    let answer = watch.wait_for("the stop", || Some(http_get(&address, "/readyz")).filter(|it| it.0 != 200));
    assert_eq!((answer, http_get(&address, "/healthz").0), ((503, "it is stopping\n".into()), 200));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn metrics_address_in_use_is_an_error() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let exit = correlator(&format!("run --metrics-listen {} -- true", taken.local_addr().unwrap())).run();
    assert!(exit.has_code(125).stderr.contains("choose another address"), "{exit:?}");
}

#[test]
#[ignore = "needs promtool: cargo xtask test"]
fn example_alerts_pass_promtool() {
    for arguments in ["check rules packaging/alerts.yml", "test rules tests/alerts_test.yml"] {
        promtool(arguments).finish().has_code(0);
    }
}
