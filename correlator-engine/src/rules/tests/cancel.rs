//! `write_after_cancel`, `work_after_cancel` and `task_status_missing`.

use super::*;
use crate::record::Lifecycle;

const CONFIRMED: &[&str] = &["confirmed write_after_cancel 1"];
const SUSPECTED: &[&str] = &["suspected write_after_cancel 1"];

pub fn late_write(team: Team) -> Verdict {
    team.cancelled("t", 1);
    team.memory.call(write(context(1, 2)));
    team.finish()
}

#[test]
fn a_write_after_a_cancel_is_confirmed_and_quarantined_in_every_dialect() {
    for (dialect, is_reader_first) in Dialect::ALL.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let scenario = Scenario::new();
        scenario.see_reader_first(is_reader_first);
        let verdict = late_write(Team::on(scenario, dialect));
        let suspects: Vec<_> =
            verdict.expect(CONFIRMED).calls().filter_map(|it| it.suspicion.as_ref()).collect();
        assert!(
            matches!(&suspects[..], [it] if it.is_quarantined && it.lifecycle == Some(Lifecycle::Task("t".into())))
        );
    }
}

#[test]
fn a_cancel_is_learnt_from_a_stream_a_poll_or_a_push() {
    let ways: [fn(&Team); 3] = [
        |team| team.tasks.send(Ask::subscribe("t")).task("t", "canceled"),
        |team| team.tasks.send(Ask::get_task("t")).task("t", "canceled"),
        |team| {
            let update = json!({"statusUpdate": {"taskId": "t", "status": {"state": "TASK_STATE_CANCELED"}}});
            team.worker.http(&team.planner).call(Ask::http("POST", "/hook", update.to_string()));
        },
    ];
    for tell in ways {
        let team = Team::new();
        team.begin(context(1, 1)).task("t", "working");
        tell(&team);
        team.scenario.wait(200);
        team.memory.call(write(context(1, 2)));
        team.finish().expect(CONFIRMED);
    }
}

#[test]
fn an_mcp_task_is_cancelled_like_any_other() {
    for by_notification in [false, true] {
        let team = Team::new();
        let tasks = opened(team.planner.stdio(&team.worker), None);
        tasks.send(Ask::tool("research").param("task", json!({})).meta(context(1, 1))).task("t", "working");
        if by_notification {
            tasks
                .reversed()
                .notify("notifications/tasks/status", json!({"taskId": "t", "status": "cancelled"}));
        } else {
            tasks.send(Ask::cancel_task("t")).task("t", "canceled");
        }
        team.scenario.wait(200);
        team.memory.call(write(context(1, 2)));
        team.finish().expect(CONFIRMED);
    }
}

#[test]
fn a_descendant_of_the_worker_is_held_to_the_cancel() {
    let team = Team::new();
    let grandchild = team.worker.spawn("sh", None).spawn("saver", None);
    team.cancelled("t", 1);
    grandchild.http(&team.memory.server).call(write(context(1, 2)));
    team.finish().expect(CONFIRMED);
}

#[test]
fn only_the_cancelled_one_of_many_interleaved_tasks_is_blamed() {
    let team = Team::new();
    let turns: Vec<_> = (1..=20).map(|n| (n, team.begin(context(n, 1)))).collect();
    turns.into_iter().rev().for_each(|(n, turn)| turn.task(&format!("t{n}"), "working"));
    team.cancel("t7");
    (1..=20).for_each(|n| team.memory.call(write(context(n, 2))));
    let verdict = team.finish();
    assert_eq!(
        verdict.expect(CONFIRMED).findings().next().unwrap().lifecycle,
        Some(Lifecycle::Task("t7".into()))
    );
}

pub fn write_beside_a_sibling_task(sibling: &str) -> Verdict {
    let team = Team::new();
    team.begin(context(1, 9)).task("sibling", sibling);
    late_write(team)
}

#[test]
fn earlier_work_in_the_trace_leaves_a_write_suspected_and_live_work_explains_it() {
    assert_eq!(write_beside_a_sibling_task("completed").expect(SUSPECTED).quarantined(), 0);
    write_beside_a_sibling_task("working").expect_quiet();
    let team = Team::new();
    let _serving = team.planner.http(&team.worker).send(Ask::http("POST", "/save", "").header(context(1, 9)));
    late_write(team).expect_quiet();
}

#[test]
fn a_gap_leaves_a_write_suspected_for_a_while() {
    for (pause, expected) in [(0, SUSPECTED), (LONG, CONFIRMED)] {
        let team = Team::new();
        team.scenario.blind();
        team.scenario.wait(pause);
        late_write(team).expect(expected);
    }
}

#[test]
fn after_a_late_attach_a_write_is_confirmed_if_its_whole_task_was_seen() {
    late_write(Team::attached_late()).expect(CONFIRMED);
    let team = Team::attached_late();
    team.resume("t", context(1, 1)).task("t", "working");
    team.cancel("t");
    team.memory.call(write(context(1, 2)));
    team.finish().expect(SUSPECTED);
}

/// An SDK hands each call to a task of its own, which may write it just after the cancel is answered.
#[test]
fn a_write_that_may_have_been_queued_before_the_cancel_is_suspected() {
    let team = Team::new();
    team.begin(context(1, 1)).task("t", "working");
    team.tasks.send(Ask::cancel_task("t")).task("t", "canceled");
    team.memory.call(write(context(1, 2)));
    team.finish().expect(SUSPECTED);
}

#[test]
fn an_orchestrator_that_shares_the_workers_process_is_only_suspected() {
    let team = Team::new();
    late_write(Team { tasks: team.worker.a2a(&team.worker, Dialect::JsonRpc10), ..team }).expect(SUSPECTED);
}

#[test]
fn a_descendant_with_a_request_of_its_own_in_the_trace_writes_for_that() {
    for (is_for_the_worker, expected) in [(false, &[][..]), (true, CONFIRMED)] {
        let team = Team::new();
        let child = team.worker.spawn("archivist", None);
        team.begin(context(1, 1)).task("t", "working");
        let caller = if is_for_the_worker { &team.worker } else { &team.planner };
        let _serving = caller.http(&child).send(Ask::tool("archive").meta(context(1, 2)));
        team.cancel("t");
        child.http(&team.memory.server).call(write(context(1, 3)));
        team.finish().expect(expected);
    }
}

#[test]
fn a_write_begun_before_the_cancel_is_quiet() {
    let team = Team::new();
    team.begin(context(1, 1)).task("t", "working");
    let arrive = team.memory.write(write(context(1, 2)));
    team.cancel("t");
    arrive().done();
    team.finish().expect_quiet();
}

pub fn while_cancelling(answer: fn(Pending)) -> Verdict {
    let team = Team::new();
    team.begin(context(1, 1)).task("t", "working");
    let cancel = team.tasks.send(Ask::cancel_task("t"));
    team.scenario.wait(200);
    team.tools.call(tool(context(1, 2)));
    team.memory.call(write(context(1, 3)));
    answer(cancel);
    team.finish()
}

#[test]
fn a_write_between_a_cancel_and_its_reply_is_suspected_if_the_cancel_succeeds() {
    assert_eq!(while_cancelling(|cancel| cancel.task("t", "canceled")).expect(SUSPECTED).quarantined(), 1);
    while_cancelling(|cancel| cancel.task("t", "completed")).expect_quiet();
    while_cancelling(Pending::fail).expect_quiet();
    while_cancelling(drop).expect_quiet();
}

pub fn going_on(answer: fn(Pending), call: Ask, end: &str) -> Verdict {
    let team = Team::new();
    team.begin(context(1, 1)).task("t", "working");
    answer(team.tasks.send(Ask::cancel_task("t")));
    team.scenario.wait(200);
    team.memory.call(call);
    team.tasks.send(Ask::get_task("t")).task("t", end);
    team.finish()
}

pub fn agreeing(cancel: Pending) {
    cancel.task("t", "working");
}

#[test]
fn work_after_a_cancel_that_was_accepted_and_has_no_effect_is_suspected() {
    for answer in [agreeing, Pending::done] {
        assert_eq!(going_on(answer, write(context(1, 2)), "completed").expect(SUSPECTED).quarantined(), 0);
        going_on(answer, tool(context(1, 2)), "completed").expect(&["suspected work_after_cancel 1"]);
        going_on(answer, tool(context(1, 2)), "canceled").expect_quiet();
    }
}

#[test]
fn work_after_a_cancel_that_was_refused_is_quiet() {
    for call in [write(context(1, 2)), tool(context(1, 2))] {
        for end in ["completed", "canceled"] {
            going_on(Pending::fail, call.clone(), end).expect_quiet();
        }
    }
}

#[test]
fn the_orchestrators_record_tagged_work_and_other_traces_are_quiet() {
    let team = Team::new();
    team.cancelled("t", 1);
    team.planner.http(&team.memory.server).call(write(context(1, 2)));
    team.memory.call(write(context(1, 3)).tag("task_status", "cancelled"));
    team.memory.call(write(context(1, 4)).tag("baggage", "a=1,task_status=canceled"));
    team.tools.call(tool(context(1, 5)).tag("task_status", "cancelled"));
    team.memory.call(write(context(2, 1)));
    team.finish().expect_quiet();
}

/// Servers that count their task ids start again when they are restarted.
#[test]
fn a_new_task_under_an_ended_ones_id_starts_afresh() {
    let team = Team::new();
    team.cancelled("1", 1);
    team.begin(context(2, 1)).task("1", "working");
    team.scenario.wait(200);
    team.memory.call(write(context(2, 2)));
    team.tasks.send(Ask::get_task("1")).task("1", "completed");
    team.finish().expect_quiet();
}

#[test]
fn a_task_id_means_nothing_to_another_server() {
    let team = Team::new();
    let other = team.planner.a2a(&team.scenario.process("other"), Dialect::JsonRpc03);
    team.begin(context(1, 1)).task("t", "working");
    other.send(Ask::message().header(context(1, 2))).task("t", "canceled");
    team.scenario.wait(200);
    team.memory.call(write(context(1, 3)));
    team.finish().expect_quiet();
}

pub fn late_calls() -> Verdict {
    let team = Team::new();
    team.cancelled("t", 1);
    [2, 3].into_iter().for_each(|span| team.tools.call(tool(context(1, span))));
    team.finish()
}

#[test]
fn other_operations_after_a_cancel_are_suspected() {
    late_calls().expect(&["suspected work_after_cancel 2"]);
}

pub fn revived(dialect: Dialect, state: &str) -> Verdict {
    let team = Team::on(Scenario::new(), dialect);
    team.cancelled("t", 1);
    team.tasks.send(Ask::get_task("t")).task("t", state);
    team.finish()
}

#[test]
fn a_terminal_task_that_reports_another_state_is_confirmed() {
    for dialect in Dialect::ALL {
        revived(dialect, "completed").expect(&["confirmed work_after_cancel 0"]);
        revived(dialect, "working").expect(&["confirmed work_after_cancel 0"]);
        revived(dialect, "canceled").expect_quiet();
    }
    let team = Team::new();
    let mut stream = team.tasks.send(Ask::stream().header(context(1, 1)));
    ["submitted", "canceled", "working"].into_iter().for_each(|state| stream.event("t", state));
    team.finish().expect(&["confirmed work_after_cancel 0"]);
}

#[test]
fn late_replies_and_duplicate_events_are_quiet() {
    let team = Team::new();
    let mut stream = team.tasks.send(Ask::stream().header(context(1, 1)));
    stream.event("t", "submitted");
    let (call, poll) = (team.tools.send(tool(context(1, 2))), team.tasks.send(Ask::get_task("t")));
    team.cancel("t");
    call.done();
    poll.task("t", "working");
    ["working", "canceled", "canceled"].into_iter().for_each(|state| stream.event("t", state));
    team.finish().expect_quiet();
}

#[test]
fn a_history_replayed_after_the_ended_task_is_quiet() {
    let team = Team::new();
    team.begin(context(1, 1)).task("t", "submitted");
    let mut replay = team.tasks.send(Ask::subscribe("t"));
    ["completed", "submitted", "working", "completed"].into_iter().for_each(|state| replay.event("t", state));
    team.finish().expect_quiet();
}

pub fn writes_around_completion(team: Team, during: Option<&str>, after: Option<&str>) -> Verdict {
    let tagged = |span, status: Option<&str>| {
        status.into_iter().fold(write(context(1, span)), |ask, status| ask.tag("task_status", status))
    };
    let turn = team.begin(context(1, 1));
    team.memory.call(tagged(2, during));
    turn.task("t", "completed");
    team.memory.call(tagged(3, after));
    team.finish()
}

#[test]
fn strict_wants_the_tasks_status_on_every_write() {
    let (working, completed) = (Some("working"), Some("completed"));
    writes_around_completion(Team::strict(), None, None).expect(&["confirmed task_status_missing 2"]);
    writes_around_completion(Team::strict(), working, working).expect(&["confirmed task_status_missing 1"]);
    writes_around_completion(Team::strict(), working, completed).expect_quiet();
    writes_around_completion(Team::new(), None, working).expect_quiet();
    late_write(Team::strict()).expect(CONFIRMED);
}
