//! `write_after_cancel`, by memory spans.

use serde_json::json;

use super::*;

const WRITE: &[&str] = &["confirmed write_after_cancel 1"];

fn after_cancel(late: impl Fn(&Work)) -> impl Fn(&Play) {
    move |play| {
        let work = Work::begin(play);
        let step = work.span(5);
        work.end("canceled");
        late(&work);
        step.end();
    }
}

fn store(work: &Work, id: u64) -> Draft {
    work.span(id).under(5).named("memory.store")
}

#[test]
fn memory_span_that_descends_from_a_cancelled_task() {
    for name in ["memory.store", "create_memory notes", "update_memory", "upsert_memory"] {
        expect(BOTH, WRITE, after_cancel(|work| store(work, 6).named(name).end()));
    }
    let by_attribute =
        |work: &Work| store(work, 6).named("x").with("gen_ai.operation.name", "upsert_memory").end();
    expect(BOTH, WRITE, after_cancel(by_attribute));
}

#[test]
fn reads_and_tagged_writes_are_quiet() {
    expect_quiet(BOTH, after_cancel(|work| store(work, 6).named("search_memory").end()));
    expect_quiet(BOTH, after_cancel(|work| store(work, 6).with("task_status", "cancelled").end()));
}

#[test]
fn orchestrator_may_record_the_cancellation() {
    let under = |parent| {
        after_cancel(move |work| {
            work.play.span(&work.tasks.client, 1, 6).under(parent).named("memory.store").end();
        })
    };
    expect_quiet(BOTH, under(1));
    expect_quiet(BOTH, under(2));
}

#[test]
fn write_that_began_in_time_is_quiet_in_its_store_too() {
    expect_quiet(BOTH, |play| {
        let work = Work::begin(play);
        let write = work.span(5).named("memory.store");
        work.end("canceled");
        play.span(&play.process("store"), 1, 6).under_remote(5).named("upsert_memory").end();
        write.end();
    });
}

fn calling_the_store(status: Option<&'static str>) -> impl Fn(&Play) {
    after_cancel(move |work| {
        let span = store(work, 6);
        let entities =
            json!({"entities": [{"name": "plan", "entityType": "note", "observations": ["half"]}]});
        let ask = Ask::tool("create_entities").arguments(entities).meta(context(1, 6));
        let ask = status.iter().fold(ask, |ask, status| ask.tag("task_status", status));
        work.worker.http(&work.play.process("memory")).call(ask);
        span.end();
    })
}

#[test]
fn span_and_call_of_one_write_count_once() {
    expect(WIRE, WRITE, calling_the_store(None));
}

#[test]
fn tag_on_the_call_speaks_for_the_span() {
    expect_quiet(WIRE, calling_the_store(Some("cancelled")));
}

/// The write's span comes first, when all that is known is that it has no status.
#[test]
fn a_house_rule_does_not_hide_the_write() {
    for (how, verdict) in verdicts(BOTH, Scenario::strict, after_cancel(|work| store(work, 6).end())) {
        assert!(verdict.lines().contains(&WRITE[0].into()), "{how}: {:?}", verdict.lines());
    }
}
