//! A tool that writes to memory after its MCP call was cancelled.

use super::*;
use crate::record::Level;

const CONFIRMED: &[&str] = &["confirmed write_after_cancel 1"];
const SUSPECTED: &[&str] = &["suspected write_after_cancel 1"];
const TRANSPORTS: [fn(&Process, &Process) -> Peer; 4] =
    [Process::stdio, Process::libuv, Process::session, Process::http];

/// The team's worker is the tool server.
fn cancelled_call(connect: fn(&Process, &Process) -> Peer) -> (Team, Peer, Pending) {
    let team = Team::new();
    let tools = opened(connect(&team.planner, &team.worker), None);
    let call = tools.send(Ask::tool("research").meta(context(1, 1)));
    tools.notify("notifications/cancelled", json!({"requestId": call.id}));
    team.scenario.wait(200);
    (team, tools, call)
}

pub fn written_and_then(connect: fn(&Process, &Process) -> Peer, answer: fn(Pending)) -> Verdict {
    let (team, _, call) = cancelled_call(connect);
    team.memory.call(write(context(1, 2)));
    answer(call);
    team.finish()
}

#[test]
fn the_write_is_confirmed_only_if_the_call_is_never_answered() {
    for connect in TRANSPORTS {
        written_and_then(connect, drop).expect(CONFIRMED);
        for (answer, quarantined) in [(Pending::done as fn(_), 0), (Pending::fail, 1)] {
            let verdict = written_and_then(connect, answer);
            assert!(verdict.expect(SUSPECTED).revisions().all(|it| it.level == Level::Suspected));
            assert_eq!(verdict.quarantined(), quarantined);
            let (team, _, call) = cancelled_call(connect);
            answer(call);
            team.memory.call(write(context(1, 2)));
            assert_eq!(team.finish().expect(SUSPECTED).quarantined(), quarantined);
        }
    }
}

#[test]
fn a_very_late_answer_lowers_the_writes_and_their_reads() {
    let (team, _, call) = cancelled_call(Process::stdio);
    let plan = || holding(entities("plan", "half done"));
    [2, 3].into_iter().for_each(|span| team.memory.send(write(context(1, span))).reply(plan()));
    (1..=20).for_each(|span| team.memory.send(Ask::tool("read_graph").meta(context(2, span))).reply(plan()));
    team.scenario.wait(LONG);
    call.done();
    let verdict = team.finish();
    verdict.expect(&["suspected write_after_cancel 2", "suspected tainted_read 20"]);
    assert_eq!(verdict.revisions().filter(|it| it.level == Level::Confirmed).count(), 2);
}

#[test]
fn an_answer_with_that_id_on_another_session_is_not_its_answer() {
    let (team, _, _call) = cancelled_call(Process::session);
    let other = opened(team.planner.session(&team.worker), None);
    let twin = other.send(Ask::tool("research").meta(context(2, 1)));
    other.notify("notifications/cancelled", json!({"requestId": twin.id}));
    twin.done();
    team.memory.call(write(context(1, 2)));
    team.finish().expect(CONFIRMED);
}

#[test]
fn to_hang_up_cancels_only_a_stateless_call() {
    for (is_stateless, expected) in [(true, CONFIRMED), (false, &[])] {
        let (team, mut ask) = (Team::new(), Ask::tool("research").meta(context(1, 1)));
        if is_stateless {
            ask = ask.tag("io.modelcontextprotocol/protocolVersion", "2026-07-28");
        }
        team.planner.http(&team.worker).send(ask).hang_up();
        team.scenario.wait(200);
        team.memory.call(write(context(1, 2)));
        team.finish().expect(expected);
    }
}

#[test]
fn the_write_of_a_retry_and_other_calls_of_the_tool_are_quiet() {
    let (team, tools, _call) = cancelled_call(Process::stdio);
    team.tools.call(tool(context(1, 2)));
    let retry = tools.send(Ask::tool("research").meta(context(1, 3)));
    team.memory.call(write(context(1, 4)));
    retry.done();
    team.finish().expect_quiet();
}

#[test]
fn a_task_that_the_tool_has_delegated_is_below_the_cancel() {
    let team = Team::new();
    let tools = team.scenario.process("user").stdio(&team.planner);
    let call = tools.send(Ask::tool("research").meta(context(1, 1)));
    let _waiting = team.begin(context(1, 2));
    tools.notify("notifications/cancelled", json!({"requestId": call.id}));
    team.scenario.wait(2000);
    team.memory.call(write(context(1, 3)));
    assert_eq!(team.finish().expect(CONFIRMED).findings().next().unwrap().pid, Some(team.planner.pid));
}

#[test]
fn a_read_keeps_all_its_writes_when_they_are_confirmed_one_by_one() {
    let (team, tools, _first) = cancelled_call(Process::stdio);
    let second = tools.send(Ask::tool("research").meta(context(2, 1)));
    tools.notify("notifications/cancelled", json!({"requestId": second.id}));
    team.scenario.wait(200);
    let entries = [1, 2].map(|trace| {
        let entry = entities(&format!("plan {trace}"), "half done");
        let write = Ask::tool("create_entities").arguments(entry.clone()).meta(context(trace, 2));
        team.memory.send(write).reply(holding(entry.clone()));
        entry["entities"][0].clone()
    });
    team.memory
        .send(Ask::tool("read_graph").meta(context(3, 1)))
        .reply(holding(json!({"entities": entries})));
    let verdict = team.finish();
    let read = verdict.judged().pop().unwrap().suspicion.as_ref().unwrap();
    assert_eq!((read.level, read.writes.len()), (Level::Confirmed, 2));
}
