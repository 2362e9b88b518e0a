//! The parts of a rotated recording, alone and together.

use crate::{
    recording::Parts,
    scenario::{Ask, Scenario, context, replay::replay},
    wire::{GapReason, PlaceNames},
};

/// Each call has the context of the session's opener.
fn stale_session() -> String {
    let scenario = Scenario::new();
    let agent = scenario.process_in("agent", PlaceNames::default());
    let tools = agent.stdio(&scenario.process("tools"));
    agent.name_place(&PlaceNames { pod: Some("desk-0".into()), ..PlaceNames::default() });
    scenario.process("brief").exit();
    tools.call(Ask::initialize().meta(context(1, 1)));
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
fn a_missing_part_is_a_gap_and_so_is_what_came_before_a_truncation() {
    let recording = stale_session();
    let (orderly, truncated) = (cut(&recording, &[10, 14], true), cut(&recording, &[10], false));
    for (given, missing) in [(&[&*orderly[0], &orderly[2]][..], 4), (&[&truncated[1]], 9)] {
        let (verdict, warnings) = replay(given);
        assert_eq!(verdict.summary.gaps[&GapReason::RecordingIncomplete], 1);
        assert!(warnings[0].contains(&format!("lacks {missing} of its lines")), "{warnings:?}");
    }
}
