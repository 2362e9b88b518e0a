//! `task_scoped_context` and `resume_without_child_id`.

use super::*;
use crate::record::Lifecycle;

const CONFIRMED: &[&str] = &["confirmed task_scoped_context 1"];
const SUSPECTED: &[&str] = &["suspected task_scoped_context 1"];

/// The task's id appears only after its first tool call, which has parent 2 of trace 1.
fn paused(team: Team) -> Team {
    let turn = team.begin(context(1, 1));
    team.tools.call(tool(context(1, 2)));
    turn.task("t", "input-required");
    team
}

fn resumed(team: &Team, turn: Context, calls: &[Context]) -> Verdict {
    let turn = team.resume("t", turn);
    calls.iter().for_each(|call| team.tools.call(tool(call.clone())));
    turn.task("t", "completed");
    team.finish()
}

pub fn second_turn(team: Team, turn: Context, call: Context) -> Verdict {
    resumed(&paused(team), turn, &[call])
}

#[test]
fn a_turn_that_runs_in_the_first_turns_trace_is_confirmed_in_every_dialect() {
    for (dialect, is_reader_first) in Dialect::ALL.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let team = || {
            let scenario = Scenario::new();
            scenario.see_reader_first(is_reader_first);
            Team::on(scenario, dialect)
        };
        let verdict = second_turn(team(), context(2, 1), context(1, 3));
        let intended = verdict.expect(CONFIRMED).findings().next().unwrap().intended.unwrap();
        assert_eq!(u128::from_be_bytes(intended.trace.0), 2);
        second_turn(team(), context(2, 1), context(2, 2)).expect_quiet();
    }
}

#[test]
fn a_resumed_stream_may_open_with_the_task_as_it_was() {
    let team = paused(Team::new());
    let mut stream = team.tasks.send(Ask::stream().task("t").header(context(2, 1)));
    stream.event("t", "input-required");
    team.tools.call(tool(context(1, 3)));
    stream.task("t", "completed");
    team.finish().expect(CONFIRMED);
}

#[test]
fn a_turn_is_served_past_its_reply_until_its_task_ends() {
    let team = paused(Team::new());
    team.resume("t", context(2, 1)).task("t", "working");
    team.tools.call(tool(context(1, 3)));
    team.tasks.send(Ask::get_task("t")).task("t", "completed");
    team.finish().expect(CONFIRMED);
}

#[test]
fn a_retry_of_the_resuming_message_is_the_same_turn() {
    let team = paused(Team::new());
    let resume = |span| team.tasks.send(Ask::message().task("t").message_id("m").header(context(2, span)));
    resume(1).hang_up();
    let turn = resume(2);
    team.tools.call(tool(context(1, 3)));
    turn.task("t", "completed");
    team.finish().expect(CONFIRMED);
}

#[test]
fn a_retry_leaves_the_first_attempt_running() {
    let answers: [fn(Pending); 2] = [Pending::fail, |retry| retry.task("t", "working")];
    for answer in answers {
        let team = paused(Team::strict());
        let resume =
            |span| team.tasks.send(Ask::message().task("t").message_id("m").header(context(2, span)));
        resume(1).hang_up();
        answer(resume(2));
        team.tools.call(tool(context(2, 1)));
        team.finish().expect_quiet();
    }
}

#[test]
fn a_call_that_pauses_for_input_has_turns_too() {
    for (trace, expected) in [(1, CONFIRMED), (2, &[])] {
        let team = Team::new();
        let server = team.planner.http(&team.worker);
        let first = server.send(Ask::tool("book").meta(context(1, 1)));
        first.reply(json!({"resultType": "input_required", "requestState": "s"}));
        let second = server.send(Ask::tool("book").param("requestState", json!("s")).meta(context(2, 1)));
        team.tools.call(tool(context(trace, 3)));
        second.done();
        team.finish().expect(expected);
    }
}

#[test]
fn signs_of_background_work_leave_it_suspected() {
    let team = paused(Team::new());
    team.tools.call(tool(context(1, 3)));
    resumed(&team, context(2, 1), &[context(1, 4)]).expect(SUSPECTED);
    resumed(&paused(Team::new()), context(2, 1), &[context(1, 3), context(2, 2)]).expect(SUSPECTED);
}

#[test]
fn a_call_in_the_new_trace_counts_however_many_tasks_share_that() {
    let team = paused(Team::new());
    (0..8).for_each(|n| team.begin(context(2, 10 + n)).task(&format!("other {n}"), "working"));
    resumed(&team, context(2, 1), &[context(1, 3), context(2, 2)]).expect(SUSPECTED);
}

#[test]
fn a_later_task_in_the_first_trace_does_not_hide_the_fault() {
    let team = paused(Team::new());
    team.begin(context(1, 9)).task("sibling", "completed");
    resumed(&team, context(2, 1), &[context(1, 3)]).expect(SUSPECTED);
}

#[test]
fn nothing_is_confirmed_across_a_gap_or_a_late_attach() {
    second_turn(Team::attached_late(), context(2, 1), context(1, 3)).expect(SUSPECTED);
    let team = paused(Team::new());
    team.scenario.losing(&team.worker, || team.tools.call(tool(context(1, 3))));
    resumed(&team, context(2, 1), &[context(1, 4)]).expect_quiet();
}

#[test]
fn a_repeated_context_in_one_trace_is_suspected_and_confirmed_by_strict() {
    for repeated in [context(1, 1), context(1, 2)] {
        second_turn(Team::new(), context(1, 5), repeated.clone()).expect(SUSPECTED);
        second_turn(Team::strict(), context(1, 5), repeated).expect(CONFIRMED);
    }
}

#[test]
fn turns_in_one_trace_with_fresh_parents_are_quiet() {
    second_turn(Team::new(), context(1, 5), context(1, 6)).expect_quiet();
    second_turn(Team::strict(), context(1, 5), context(1, 6)).expect_quiet();
}

#[test]
fn of_many_interleaved_tasks_only_the_faulty_one_is_blamed() {
    for (faulty, expected) in [(0, &[][..]), (7, CONFIRMED)] {
        let team = Team::new();
        let turns: Vec<_> = (1..=20).map(|n| (n, team.begin(context(n, 1)))).collect();
        (1..=20).for_each(|n| team.tools.call(tool(context(n, 2))));
        turns.into_iter().for_each(|(n, turn)| turn.task(&n.to_string(), "input-required"));
        let turns: Vec<_> = (1..=20).map(|n| (n, team.resume(&n.to_string(), context(100 + n, 1)))).collect();
        (1..=20).for_each(|n| team.tools.call(tool(context(if n == faulty { n } else { 100 + n }, 3))));
        turns.into_iter().rev().for_each(|(n, turn)| turn.task(&n.to_string(), "completed"));
        assert!(
            team.finish()
                .expect(expected)
                .findings()
                .all(|it| it.lifecycle == Some(Lifecycle::Task("7".into())))
        );
    }
}

#[test]
fn another_task_that_runs_in_the_first_trace_is_quiet() {
    let team = paused(Team::new());
    let _sibling = team.begin(context(1, 9));
    resumed(&team, context(2, 1), &[context(1, 10), context(2, 2)]).expect_quiet();
}

pub fn resuming_with(team: Team, ask: Ask) -> Verdict {
    team.tasks.send(Ask::message().message_id("first").header(context(1, 1))).task("t", "input-required");
    team.tasks.send(ask.task("t")).task("t", "completed");
    team.finish()
}

#[test]
fn resuming_with_the_same_context_is_suspected_and_confirmed_by_strict() {
    let same = Ask::message().header(context(1, 1));
    resuming_with(Team::new(), same.clone()).expect(&["suspected resume_without_child_id 1"]);
    resuming_with(Team::strict(), same).expect(&["confirmed resume_without_child_id 1"]);
}

#[test]
fn a_fresh_parent_a_retry_and_a_nonce_are_quiet() {
    let same = || Ask::message().header(context(1, 1));
    for ask in [
        Ask::message().header(context(1, 2)),
        same().message_id("first"),
        same().tag("resume_nonce", "n1"),
        same().field("baggage", "resume_nonce=n1"),
    ] {
        resuming_with(Team::new(), ask).expect_quiet();
    }
    resuming_with(Team::strict(), Ask::message().header(context(1, 2))).expect_quiet();
}

#[test]
fn the_first_turns_work_may_go_on_at_its_own_pace_across_a_short_pause() {
    let team = Team::new();
    let mut spans = 2..;
    let mut work = |calls| {
        for span in spans.by_ref().take(calls) {
            team.scenario.wait(500);
            team.tools.call(tool(context(1, span)));
        }
    };
    let first = team.begin(context(1, 1));
    work(2);
    first.task("t", "input-required");
    let second = team.resume("t", context(2, 1));
    work(2);
    team.scenario.wait(200);
    second.task("t", "completed");
    team.finish().expect(&["suspected task_scoped_context 2"]);
}
