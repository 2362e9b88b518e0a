//! The pipeline of `cargo xtask demo` gives the findings that the README shows.

use correlator_tests::{Report, Sdk, observe, python};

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
