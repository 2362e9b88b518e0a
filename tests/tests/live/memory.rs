//! `write_after_cancel` and `tainted_read`, with two reference memory servers on one store.

use correlator_tests::{Report, Sdk, observe, python, sequence};
use tempfile::TempDir;

/// A task is cancelled while its write is pending. Then another process reads the store.
#[track_caller]
fn cancel_then_read(on_cancel: &str) -> Report {
    let directory = TempDir::new().unwrap();
    let store = directory.path().join("memory.jsonl");
    let writer = python(Sdk::New, "sdk/a2a_planner.py cancel_before_write --legacy --on-cancel");
    let reader = python(Sdk::New, "sdk/memory_reader.py").arg(&store);
    observe(sequence([writer.arg(on_cancel).arg("--store").arg(&store), reader]))
}

#[track_caller]
fn assert_calls(report: &Report, tool_calls: usize) {
    report.every_call_has("outcome", "ok").has_calls(&[
        ("SendMessage", 1),
        ("CancelTask", 1),
        ("initialize", 2),
        ("tools/list", 2),
        ("tools/call", tool_calls),
    ]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn write_after_cancel_taints_a_later_read() {
    let report = cancel_then_read("write");
    assert_calls(&report, 2);
    assert_eq!(report.exit.stdout, ["['plan']"]);
    report.has_findings(&[("write_after_cancel", "confirmed", 1), ("tainted_read", "confirmed", 1)]);
    report.has_notices(&[]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn write_tagged_as_cancelled_is_quiet() {
    let report = cancel_then_read("tag");
    assert_calls(&report, 2);
    assert_eq!(report.is_quiet().exit.stdout, ["['plan']"]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn abandoned_write_is_quiet() {
    let report = cancel_then_read("abandon");
    assert_calls(&report, 1);
    assert_eq!(report.is_quiet().exit.stdout, ["[]"]);
}
