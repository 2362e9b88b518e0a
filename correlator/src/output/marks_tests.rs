//! What the gate writes on spans, and how long spans wait for each other.

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value::Value};

use super::otlp::span_marks;
use correlator_engine::{
    rules::{
        span_tests::*,
        tests::causes::{Shop, chat},
    },
    wire::Encoding,
};

/// For each span id, its attributes as `key=value`, without the prefix.
fn marks(play: &Play) -> BTreeMap<u64, Vec<String>> {
    let shown = |pair: KeyValue| {
        let key = pair.key.strip_prefix("correlation.").unwrap();
        match pair.value.unwrap().value.unwrap() {
            Value::StringValue(text) => format!("{key}={text}"),
            Value::IntValue(number) => format!("{key}={number}"),
            Value::BoolValue(true) => key.into(),
            other => panic!("{other:?}"),
        }
    };
    let marks = play.scenario.screen(&play.batch(), Encoding::Protobuf).unwrap();
    let of_span = |marks| span_marks(marks).into_iter().map(shown).collect();
    marks.iter().map(|(id, marks)| (u64::from_be_bytes(id.span.0), of_span(marks))).collect()
}

#[test]
fn ghost_is_quarantined_and_its_task_is_named() {
    let play = Play::new(Scenario::new(), Route::Gate, 0);
    let work = Work::begin(&play);
    work.span(5).end();
    work.end("completed");
    play.scenario.wait(6000);
    work.span(6).end();
    play.span(&work.worker, 2, 7).end();
    let (marks, lifecycle) = (marks(&play), format!("lifecycle=task {TASK}"));
    let received = format!("received_traceparent={}", context(1, 3).traceparent);
    assert_eq!(marks[&5], [&*lifecycle]);
    assert_eq!(
        marks[&6],
        ["suspect", "reason=ghost_span", "level=confirmed", "quarantined", &received, &lifecycle]
    );
    assert_eq!(marks[&7], [""; 0]);
}

#[test]
fn span_of_a_suspect_call_has_the_wires_verdict_and_identity() {
    let play = Play::new(Scenario::new(), Route::Wire, 0);
    let session = play.process("agent").stdio(&play.process("tools"));
    session.call(Ask::initialize().meta(context(STARTUP, 2)));
    for (id, trace) in [(7, STARTUP), (8, 1)] {
        let pending = session.send(tool(trace, 2, id));
        play.span(&session.server, trace, id).under_remote(2).server().tool_call(id).end();
        pending.done();
    }
    let (marks, received) =
        (marks(&play), format!("received_traceparent={}", context(STARTUP, 2).traceparent));
    let verdict = ["suspect", "reason=session_scoped_context", "level=suspected", &received];
    assert_eq!(marks[&7], [&verdict[..], &["lifecycle=session-1", "call_id=7", "sequence=2"]].concat());
    assert_eq!(marks[&8], ["lifecycle=session-1", "call_id=8", "sequence=3"]);
}

#[test]
fn span_waits_ten_minutes_for_its_relatives() {
    for (minutes, lines) in [(9, &["confirmed ghost_span 1"][..]), (11, &[])] {
        let play = Play::new(Scenario::new(), Route::Gate, 0);
        let work = Work::begin(&play);
        work.end("completed");
        let relatives = play.batch();
        play.scenario.wait(6000);
        work.span(5).end();
        assert_eq!(marks(&play)[&5], [""; 0]);
        play.scenario.wait(minutes * 60_000);
        play.scenario.screen(&relatives, Encoding::Protobuf).unwrap();
        play.finish().expect(lines);
    }
}

#[test]
fn misplaced_span_names_the_parent_that_it_should_have() {
    let shop = Shop::new();
    let _requests = [1, 2].map(|user| shop.users.send(chat(user).header(context(user, 1))));
    let [ask, _] = [1, 2].map(|user| shop.asked(user));
    let span = shop.spans.span(&shop.tools.client, 2, 9).under(1).client();
    shop.tools.call(ask.meta(context(2, 9)));
    span.end();
    let marks = &marks(&shop.spans)[&9];
    let intended = format!("intended_traceparent={}", context(1, 1).traceparent);
    assert_eq!(marks[..4], ["suspect", "reason=crossed_context", "level=confirmed", &intended]);
}
