//! What only `--strict` reports.

use super::*;

#[test]
fn two_roots_in_one_trace() {
    let story = |second: fn(Draft) -> Draft| {
        move |play: &Play| {
            let agent = play.process("agent");
            play.span(&agent, 1, 1).end();
            second(play.span(&agent, 1, 2)).end();
        }
    };
    expect_strictly(BOTH, &["confirmed multiple_roots 1"], story(|span| span));
    expect_strictly(BOTH, &[], story(|orphan| orphan.under(9)));
    expect_quiet(BOTH, story(|span| span));
}

#[test]
fn memory_span_must_have_its_tasks_status() {
    const MISSING: &[&str] = &["confirmed task_status_missing 1"];
    let story = |state, status: Option<&'static str>| {
        move |play: &Play| {
            let work = Work::begin(play);
            let step = work.span(5);
            work.end(state);
            let write = work.span(6).under(5).named("memory.store");
            status.iter().fold(write, |write, status| write.with("task_status", status)).end();
            step.end();
        }
    };
    expect_strictly(BOTH, MISSING, story("working", None));
    expect_strictly(BOTH, MISSING, story("completed", Some("working")));
    expect_strictly(BOTH, &[], story("working", Some("working")));
    expect_strictly(BOTH, &[], story("completed", Some("completed")));
    expect_quiet(BOTH, story("completed", None));
}

#[test]
fn only_a_memory_write_may_give_a_status_for_a_nonce() {
    let story = |name, key, value| {
        move |play: &Play| {
            let work = Work::begin(play);
            work.end("completed");
            work.span(5).named(name).with(key, value).end();
        }
    };
    expect_strictly(BOTH, &["confirmed ghost_span 1"], story("step", "task_status", "completed"));
    expect_strictly(BOTH, &[], story("memory.store", "task_status", "completed"));
    expect_strictly(BOTH, &[], story("step", "resume_nonce", "1"));
}
