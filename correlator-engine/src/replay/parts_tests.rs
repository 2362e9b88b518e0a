//! The parts of a rotated recording, alone and together.

use crate::{
    record::Level,
    recording::Parts,
    scenario::{Ask, Dialect, Scenario, context, replay::replay},
    wire::{GapReason, PlaceNames},
};

/// A part by itself begins as after a gap.
const PAST_DOUBT_MS: u64 = 61_000;

/// Each call has the context of the session's opener.
fn stale_session() -> String {
    let scenario = Scenario::new();
    let agent = scenario.process_in("agent", PlaceNames::default());
    let tools = agent.stdio(&scenario.process("tools"));
    agent.name_place(&PlaceNames { pod: Some("desk-0".into()), ..PlaceNames::default() });
    scenario.process("brief").exit();
    tools.call(Ask::initialize().meta(context(1, 1)));
    scenario.wait(PAST_DOUBT_MS);
    (0..6).for_each(|_| tools.call(Ask::tool("add").meta(context(1, 1))));
    scenario.finish().recording
}

/// Cuts it before each of these lines.
fn cut(recording: &str, cuts: &[usize], is_orderly: bool) -> Vec<String> {
    let header = recording.lines().next().unwrap();
    let (mut parts, mut texts) = (Parts::new(serde_json::from_str(header).unwrap()), vec![Vec::new()]);
    for (number, line) in recording.split_inclusive('\n').enumerate() {
        if cuts.contains(&number) {
            texts.last_mut().unwrap().extend(if is_orderly { parts.end() } else { Vec::new() });
            texts.push(parts.begin(is_orderly));
        }
        texts.last_mut().unwrap().extend(line.bytes());
        parts.note(line.as_bytes());
    }
    texts.into_iter().map(|text| String::from_utf8(text).unwrap()).collect()
}

/// What is confirmed in a recording's parts, each replayed by itself, and in all that follows each cut.
pub fn confirmed_in_parts(recording: &str) -> Vec<String> {
    let lines = recording.lines().count();
    let parts = cut(recording, &[lines / 5, lines / 3, lines * 2 / 3], true);
    let spans = (0..parts.len()).map(|it| it..it + 1).chain([1..parts.len(), 2..parts.len()]);
    let confirmed = spans.flat_map(|span| {
        let (verdict, _) = replay(&[&parts[span.clone()].concat()]);
        let confirmed = verdict.revisions().filter(|it| it.level == Level::Confirmed);
        confirmed.map(|it| format!("{span:?}: {} {}", it.rule.name(), it.message.words())).collect::<Vec<_>>()
    });
    confirmed.collect()
}

const STALE: &str = "suspected session_scoped_context 6";

#[test]
fn parts_in_any_order_or_joined_are_the_whole_wherever_it_was_cut() {
    let recording = stale_session();
    for (first, is_orderly) in (2..recording.lines().count() - 3).flat_map(|it| [(it, true), (it, false)]) {
        let parts = cut(&recording, &[first, first + 2], is_orderly);
        for (verdict, warnings) in [replay(&[&parts[2], &parts[0], &parts[1]]), replay(&[&parts.concat()])] {
            assert_eq!((verdict.summary.calls, warnings), (7, Vec::new()), "{first}");
            assert_eq!(verdict.expect(&[STALE]).findings().next().unwrap().pid, Some(101));
        }
    }
}

#[test]
fn a_part_alone_is_whole_and_knows_the_processes_that_run() {
    let recording = stale_session();
    let opener = recording.lines().position(|line| line.contains("initialize")).unwrap();
    let parts = cut(&recording, &[opener, recording.lines().count() - 1], true);
    let (verdict, warnings) = replay(&[&parts[1]]);
    assert_eq!((verdict.summary.calls, verdict.summary.gaps.len(), warnings.len()), (7, 0, 0));
    assert_eq!(verdict.expect(&[STALE]).findings().next().unwrap().program.as_deref(), Some("agent"));
    let place = verdict.findings().next().unwrap().place.clone().unwrap();
    assert_eq!(place.names.borrow().pod.as_deref(), Some("desk-0"));
    assert!(parts[0].contains("brief") && !parts[1].contains("brief"));
}

#[test]
fn a_fault_is_confirmed_in_a_part_once_the_work_from_before_it_must_be_over() {
    for (pause, level) in [(0, "suspected"), (PAST_DOUBT_MS, "confirmed")] {
        let scenario = Scenario::new();
        let (planner, worker) = (scenario.process("planner"), scenario.process("worker"));
        let memory = worker.stdio(&scenario.process("memory"));
        memory.call(Ask::initialize());
        scenario.wait(pause);
        let tasks = planner.a2a(&worker, Dialect::ALL[0]);
        tasks.send(Ask::message().header(context(1, 1))).task("task", "working");
        tasks.send(Ask::cancel_task("task")).task("task", "canceled");
        scenario.wait(100);
        memory.call(Ask::tool("create_entities").meta(context(1, 2)));
        let whole = scenario.finish();
        whole.expect(&["confirmed write_after_cancel 1"]);
        let opener = whole.recording.lines().position(|line| line.contains("initialize")).unwrap();
        let parts = cut(&whole.recording, &[opener], true);
        replay(&[&parts[1]]).0.expect(&[&format!("{level} write_after_cancel 1")]);
        replay(&[&parts[0], &parts[1]]).0.expect(&["confirmed write_after_cancel 1"]);
    }
}

#[test]
fn a_missing_part_is_a_gap_and_so_is_what_came_before_a_truncation() {
    let recording = stale_session();
    let (orderly, truncated) = (cut(&recording, &[10, 14], true), cut(&recording, &[10], false));
    for (given, missing) in [(&[&*orderly[0], &orderly[2]][..], 4), (&[&truncated[1]], 9)] {
        let (verdict, warnings) = replay(given);
        assert_eq!(verdict.summary.gaps[&GapReason::RecordingIncomplete], 1);
        assert!(warnings[0].contains(&format!("lacks {missing} of its lines")), "{warnings:?}");
    }
}
