//! The programs of `cargo xtask demo` give the findings that the README shows.

use correlator_tests::{Observer, Report, Sdk, correlator, observe, python};

#[track_caller]
fn run_demo(variant: &str, bookings: usize) -> Report {
    let report = observe(python(Sdk::New, "../../demo/planner.py").arg(variant));
    report.has_calls(&[
        ("SendMessage", 3),
        ("CancelTask", 1),
        ("initialize", 3),
        ("tools/list", 3),
        ("tools/call", 4 + bookings),
    ]);
    report.has_calls_by("tool", &[("find_fare", 3), ("create_entities", bookings), ("read_graph", 1)]);
    report
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn faulty_pipeline() {
    run_demo("faulty", 3).has_notices(&[]).has_findings(&[
        ("session_scoped_context", "confirmed", 3),
        ("write_after_cancel", "confirmed", 1),
        ("tainted_read", "confirmed", 1),
    ]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn fixed_pipeline() {
    run_demo("fixed", 2).is_quiet();
}

#[track_caller]
fn two_users(options: &str, variant: &str, code: i32) -> Report {
    let program = python(Sdk::New, "../../demo/users.py").arg(variant);
    Observer::run(correlator("run --min-verified 100").args(options), program).finish_with(code)
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn one_users_call_is_in_the_others_trace() {
    let report = two_users("--fail-on confirmed", "faulty", 3);
    report.has_only("crossed_context", "confirmed", 1).has_calls_by("verdict", &[("right", 1), ("wrong", 1)]);
    let has_trace = |line: &String, field: &str| line.contains(report.findings[0][field].as_str().unwrap());
    let lines = &report.exit.stdout;
    assert!(
        lines.iter().all(|line| has_trace(line, "trace_id") != has_trace(line, "intended_trace_id")),
        "{lines:?}"
    );
    assert!(two_users("", "faulty", 4).exit.stderr.contains("1 of 2 operations are known to be right"));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn each_users_call_is_in_their_own_trace() {
    two_users("", "fixed", 0).is_quiet().has_calls_by("cause_link", &[("model", 2)]);
}
