//! grpcio's channels that were open before the attach, whose paths are unknown.

use correlator_tests::{Collector, Observer, Report, Sdk, correlator, python};

/// The two sends are known by their shape. The polls are not, and the channels stay gaps.
#[track_caller]
fn attach_late(options: &str) -> Report {
    let collector = Collector::start("grpc");
    let mut target = python(Sdk::New, &format!("sdk/grpc_late.py {} {options}", collector.url)).start();
    assert_eq!(target.read_line(), "paused");
    let observer = Observer::watch(correlator(&format!("watch --pid {}", target.pid())));
    target.write_line("go on");
    target.finish().has_code(0);
    let report = observer.finish_with(0);
    report.has_calls(&[("SendMessage", 2), ("tools/call", 2)]).every_call_has("outcome", "ok");
    for send in report.calls.iter().filter(|call| call["protocol"] == "a2a") {
        assert!(send["transport"] == "grpc" && send["task_id"].is_string(), "{send}");
        assert!(send["client_pid"].is_u64() && send["server_pid"].is_u64(), "{send}");
    }
    report.check("gaps", &report.summary["gaps"], &serde_json::json!({"http2_header_table": 2}));
    report
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn sends_are_recorded_and_spans_are_judged() {
    attach_late("1.0 unnamed").has_findings(&[]).has_notices(&[("call_identity_missing", 2)]);
    attach_late("1.0 named streaming").is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask release-check"]
fn matrix_version_0_3() {
    attach_late("0.3 named").is_quiet();
    attach_late("0.3 named streaming").is_quiet();
}
