//! The MCP SDK over HTTP/2, between httpx and Hypercorn, gives the calls and findings that it gives over HTTP/1.1.

use correlator_tests::{Cgroup, Observer, Report, Sdk, correlator, node, observe};
use serde_json::Value;

use crate::workloads::agent;

/// Observes the agent over both versions of HTTP, and returns the report of the second.
#[track_caller]
fn observe_alike(sdk: Sdk, options: &str) -> Report {
    let [first, second] =
        ["http", "http2"].map(|name| observe(agent(sdk, &format!("--transport {name} {options}"))));
    let calls = |report: &Report| {
        let fields = ["method", "id", "tool", "direction", "transport", "carrier", "outcome"];
        let optional = ["session", "traceparent", "header_traceparent", "client_pid", "server_pid"];
        let describe = |call: &Value| {
            format!("{:?} {:?}", fields.map(|name| &call[name]), optional.map(|name| call[name].is_null()))
        };
        report.calls.iter().map(describe).collect::<Vec<_>>()
    };
    let findings = |report: &Report| {
        let describe = |found: &Value| ["rule", "level", "count"].map(|name| found[name].clone());
        report.findings.iter().map(describe).collect::<Vec<_>>()
    };
    second.check("calls", calls(&second), calls(&first));
    second.check("findings", findings(&second), findings(&first));
    second
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn bleed_of_mcp_1() {
    observe_alike(Sdk::Old, "--meta --header").has_only("session_scoped_context", "confirmed", 4);
    observe_alike(Sdk::New, "--meta --header").is_quiet().has_calls_by("tool", &[("echo", 4)]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn requests_from_the_server_inside_open_streams() {
    let report = observe_alike(Sdk::New, "--legacy --header --tool confirm");
    report.has_calls_by("direction", &[("to_server", 6), ("to_client", 4)]).every_call_has("outcome", "ok");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn late_attach_reads_the_bodies_and_guesses_no_header() {
    let from_the_start = observe(node("http2_late.mjs"));
    from_the_start.has_calls(&[("tools/call", 3)]).is_quiet();
    assert!(from_the_start.calls.iter().all(|call| call["header_traceparent"] == call["traceparent"]));

    let target = node("http2_late.mjs").start();
    assert_eq!(target.read_line(), "paused");
    let observer = Observer::watch(correlator(&format!("watch --pid {}", target.pid())));
    target.finish().has_code(0);
    let late = observer.finish_with(0);
    late.has_calls(&[("tools/call", 2)]).every_call_has("outcome", "ok").is_quiet();
    late.every_call_has("carrier", "meta").every_call_has("header_traceparent", Value::Null);
    late.check("gaps", &late.summary["gaps"], &serde_json::json!({"http2_header_table": 1}));
    late.check("unreadable streams", &late.summary["unreadable_streams"], &1.into());
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn process_that_leaves_its_cgroup_and_comes_back_is_not_read_with_the_old_table() {
    let top = Cgroup::create("absent");
    let (watched, other) = (top.create_child("watched"), top.create_child("other"));
    let observer = Observer::watch(correlator("watch --cgroup").arg(watched.path()));
    let mut target = watched.containing(node("http2_absent.mjs")).start();
    for group in [&other, &watched] {
        assert_eq!(target.read_line(), "paused");
        std::fs::write(group.path().join("cgroup.procs"), target.pid().to_string()).unwrap();
        target.write_line("");
    }
    target.finish().has_code(0);
    let report = observer.interrupt_with_gaps();
    report.has_calls(&[("tools/call", 5)]).is_quiet();
    let is_wrong =
        |call: &&Value| ![&Value::Null, &call["traceparent"]].contains(&&call["header_traceparent"]);
    report.check("calls with another's header", report.calls.iter().filter(is_wrong).count(), 0);
    report.check("gaps", &report.summary["gaps"], &serde_json::json!({"http2_header_table": 1}));
}
