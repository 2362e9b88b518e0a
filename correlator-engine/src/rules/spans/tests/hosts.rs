//! Spans and calls that are in the recordings of different hosts.

use super::*;
use crate::{replay::tests::edited, scenario::replay::replay};

/// Replays a story as two hosts', of which the second saw only the export of one span.
fn with_span_elsewhere(span: u64, story: impl Fn(&Play)) -> [Vec<String>; 2] {
    let play = Play::new(Scenario::new(), Route::Wire, 0);
    story(&play);
    let whole = play.finish();
    let id = format!("{span:016x}");
    let host = |is_second| {
        edited(&whole.recording, |line| {
            let is_shared = line["type"] == "clock" || line["type"] == "end";
            is_shared || (line["resources"][0]["spans"][0]["span_id"] == id.as_str()) == is_second
        })
    };
    [whole.lines(), replay(&[&host(false), &host(true)]).0.lines()]
}

#[test]
fn a_task_joins_by_its_id_and_two_clocks_never_confirm() {
    let lines = with_span_elsewhere(5, |play| {
        let work = Work::begin(play);
        work.end("completed");
        play.scenario.wait(6000);
        work.span(5).end();
    });
    assert_eq!(lines, [["confirmed ghost_span 1"], ["suspected ghost_span 1"]]);
}

#[test]
fn a_session_joins_by_its_openers_span_and_two_clocks_never_confirm() {
    let lines = with_span_elsewhere(5, |play| {
        let peer = play.process("agent").stdio(&play.process("tools"));
        let opener = play.span(&peer.client, 1, 2).client().with("mcp.method.name", "initialize");
        peer.call(Ask::initialize().meta(context(1, 2)));
        opener.end();
        peer.close();
        play.scenario.wait(5000);
        play.span(&peer.client, 1, 5).under(2).end();
    });
    assert_eq!(lines, [["confirmed ghost_span 1"], ["suspected ghost_span 1"]]);
}

#[test]
fn a_callee_joins_its_call_by_the_message_id() {
    let served_in = |trace| {
        with_span_elsewhere(3, |play| {
            let tasks = play.process("planner").a2a(&play.scenario.unobserved("worker"), Dialect::JsonRpc10);
            let pending = tasks.send(Ask::message().message_id("m").header(context(1, 2)));
            play.span(&play.process("remote"), trace, 3).under_remote(2).server().message("m").end();
            pending.task(TASK, "completed");
        })
    };
    assert_eq!(served_in(9)[1], ["suspected misparented_span 1"]);
    assert_eq!(served_in(1)[1], [""; 0]);
}
