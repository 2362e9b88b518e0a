//! The ways in which work outlasts a cancel, each with its correct twin. `teams` has those of real frameworks.

use correlator_tests::{Sdk, observe, plain, python};
use tempfile::TempDir;

#[track_caller]
fn assert_found(play: &str, rule: &str, level: &str) {
    observe(plain(&format!("late_work.py {play} fault"))).has_only(rule, level, 1);
    observe(plain(&format!("late_work.py {play} correct"))).is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn delegated_task_that_was_not_waited_for() {
    assert_found("not_waited_for", "write_after_cancel", "suspected");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn abandoned_task_that_writes_nothing() {
    assert_found("abandoned", "work_after_cancel", "suspected");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn write_just_before_the_reply_to_a_cancel() {
    assert_found("write_before_reply", "write_after_cancel", "suspected");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn cancel_that_succeeds_and_has_no_effect() {
    assert_found("write_after_agreeing", "write_after_cancel", "suspected");
    assert_found("work_after_agreeing", "work_after_cancel", "suspected");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn cancelled_call_whose_tool_writes() {
    assert_found("call_never_answered", "write_after_cancel", "confirmed");
    assert_found("call_answered", "write_after_cancel", "suspected");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn cancelled_call_on_the_real_sdk() {
    let run = |on_cancel| {
        let directory = TempDir::new().unwrap();
        observe(
            python(Sdk::New, "sdk/cancelled_call.py")
                .arg(directory.path().join("memory.jsonl"))
                .arg(on_cancel),
        )
    };
    run("write").has_only("write_after_cancel", "confirmed", 1);
    run("stop").is_quiet();
}
