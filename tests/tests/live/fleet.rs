//! Two observers, each with an agent of its own, export through a router by trace id to two gates.

use std::fs;

use correlator_tests::{Certificates, Observer, Program, Report, Sdk, correlator, python};
use serde_json::Value;
use tempfile::TempDir;

const TRACES: &str = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT";

/// Gives the gates' findings. Each node alone finds nothing, and nothing reaches the backend.
fn play(on_cancel: &str, proxy: &str, expected: &[&str]) -> Vec<Value> {
    let (certificates, directory) = (Certificates::make(), TempDir::new().unwrap());
    let backend = python(Sdk::New, "otlp/span_receiver.py 0").start();
    let stored = format!("http://127.0.0.1:{}/v1/traces", backend.read_line());
    let gate = || Observer::watch(certificates.guarding(correlator("gate --listen 0")).env(TRACES, &stored));
    let mut gates = [gate(), gate()];
    let urls =
        gates.each_mut().map(|it| format!("https://{}", it.process.wait_until_it_says("gate listens on ")));
    let router = certificates.for_exporter(python(Sdk::New, "fleet/router.py")).args(&urls.join(" ")).start();
    let routed = format!("{}/v1/traces", router.read_line());

    let node = |host: &str, program: Program| {
        let run = correlator("run --join").env(TRACES, &routed);
        Observer::run(run.env("OTEL_RESOURCE_ATTRIBUTES", format!("host.name={host}")), program)
    };
    let front = node("node-a", python(Sdk::New, "fleet/front.py").arg(on_cancel));
    let worker = python(Sdk::New, "sdk/a2a_worker.py --on-cancel abandon --store");
    let worker = node("node-b", worker.arg(directory.path().join("memory.jsonl")));
    let [front_url, worker_url] = [&front, &worker].map(|node| node.process.read_line());
    python(Sdk::New, "fleet/outside.py").args(&format!("{front_url} {worker_url} {proxy}")).run().has_code(0);

    // The worker writes as it stops.
    let fate = if on_cancel == "keep" { "abandoned" } else { "cancelled" };
    while router.read_line() != fate {}
    for node in [front, worker] {
        node.finish().has_findings(&[]);
    }
    let mut later = router.finish().stdout;
    later.retain(|name| name == "wrote");
    assert!(!later.is_empty());

    // The gates are idle by now, and must not need an export or their end to report.
    let paths = gates.each_ref().map(Observer::json_path);
    for rule in expected {
        let has_found = || paths.iter().any(|path| fs::read_to_string(path).unwrap().contains(rule));
        gates[0].process.wait_for(rule, || has_found().then_some(()));
    }
    let reports: [Report; 2] = gates.map(Observer::interrupt);
    assert_eq!(backend.finish().stdout, [""; 0]);
    let records: u64 = reports.iter().filter_map(|it| it.summary["join_records"].as_u64()).sum();
    assert!(records >= 10, "{records} join records");
    let mut findings: Vec<_> = reports.into_iter().flat_map(|report| report.findings).collect();
    findings.sort_by_key(|finding| finding["rule"].to_string());
    assert_eq!(findings.iter().map(|it| it["rule"].as_str().unwrap()).collect::<Vec<_>>(), expected);
    findings
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn gates_find_a_lost_context_and_a_write_after_cancel_that_no_node_sees() {
    for finding in play("keep", "strip", &["context_dropped", "write_after_cancel"]) {
        let told = ["level", "service", "host"].map(|field| finding[field].as_str());
        assert_eq!(told, ["confirmed", "front.py", "node-a"].map(Some), "{finding:#}");
        let evidence = finding["evidence"].to_string();
        assert!(
            evidence.contains("by a2a_worker.py (pid ") && evidence.contains(" on node-b"),
            "{finding:#}"
        );
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn gates_are_quiet_when_the_context_and_the_cancel_get_through() {
    play("forward", "pass", &[]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn join_needs_somewhere_to_export_to() {
    let exit = correlator("run --join -- true").run();
    assert!(exit.has_code(2).stderr.contains("--join has nowhere to export to"), "{}", exit.stderr);
}
