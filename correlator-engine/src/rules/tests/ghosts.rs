//! `ghost_call`.

use super::*;

/// A session is opened and used in trace 1, then closed. Returns the session that replaces it.
fn reconnected(scenario: &Scenario, connect: fn(&Process, &Process) -> Peer, call: Ask) -> Peer {
    let first = opened(pair(scenario, connect), context(1, 1));
    first.call(call);
    first.close();
    opened(connect(&first.client, &first.server), context(2, 1))
}

pub fn after_reconnect(scenario: Scenario, before: Ask, after: Ask) -> Verdict {
    reconnected(&scenario, Process::session, before).call(after);
    scenario.finish()
}

#[test]
fn the_context_of_an_ended_opener_is_confirmed_where_each_request_had_its_own() {
    for connect in [Process::stdio, Process::libuv, Process::session] {
        let scenario = Scenario::new();
        let second = reconnected(&scenario, connect, tool(context(1, 2)));
        (0..2).for_each(|_| second.call(tool(context(1, 1))));
        let verdict = scenario.finish();
        let calls = verdict.expect(&["confirmed ghost_call 2"]).calls();
        assert_eq!(calls.filter(|it| it.suspicion.as_ref().is_some_and(|it| it.is_quarantined)).count(), 2);
    }
}

#[test]
fn it_is_confirmed_in_one_trace_too() {
    let scenario = Scenario::new();
    let first = opened(pair(&scenario, Process::stdio), context(1, 1));
    first.call(tool(context(1, 2)));
    first.close();
    opened(first.client.stdio(&first.server), context(1, 3)).call(tool(context(1, 1)));
    scenario.finish().expect(&["confirmed ghost_call 1"]);
}

#[test]
fn it_is_suspected_where_one_span_may_enclose_both_sessions() {
    after_reconnect(Scenario::new(), tool(context(3, 1)), tool(context(1, 1)))
        .expect(&["suspected ghost_call 1"]);

    let scenario = Scenario::new();
    let first = opened(pair(&scenario, Process::stdio), context(1, 1));
    first.call(tool(context(1, 2)));
    first.close();
    opened(first.client.stdio(&first.server), context(1, 1)).call(tool(context(1, 1)));
    scenario.finish().expect(&["suspected ghost_call 1"]);
}

/// The SDK makes a span for each `_meta`, while the header has the span of the whole job.
#[test]
fn a_parent_that_was_shared_in_the_header_alone_is_not_confirmed() {
    let scenario = Scenario::new();
    let first = pair(&scenario, Process::session);
    first.call(Ask::initialize().meta(context(1, 2)).header(context(1, 1)));
    first.call(Ask::rpc("tools/list", json!({})).meta(context(1, 3)).header(context(1, 1)));
    first.close();
    first.client.a2a(&first.server, Dialect::JsonRpc10).call(Ask::message().header(context(1, 1)));
    scenario.finish().expect(&["suspected ghost_call 1"]);
}

#[test]
fn a_trace_that_outlives_a_session_and_a_declared_resumption_are_quiet() {
    for scenario in [Scenario::new, Scenario::strict] {
        after_reconnect(scenario(), tool(context(1, 2)), tool(context(1, 3))).expect_quiet();
        let declared = tool(context(1, 1)).tag("resume_nonce", "n1");
        after_reconnect(scenario(), tool(context(1, 2)), declared).expect_quiet();
    }
}

#[test]
fn the_context_of_the_request_being_served_is_no_ghost() {
    let team = Team::new();
    let turn = team.begin(context(1, 1));
    let own = opened(team.worker.session(&team.tools.server), context(1, 2));
    own.call(tool(context(1, 3)));
    own.close();
    team.tools.call(tool(context(1, 2)));
    turn.task("t", "completed");
    team.finish().expect_quiet();
}

#[test]
fn a_context_that_a_callee_borrowed_for_its_session_is_still_its_callers() {
    let team = Team::new();
    let turn = team.begin(context(1, 1));
    opened(team.worker.session(&team.tools.server), context(1, 1)).close();
    turn.task("a", "completed");
    team.begin(context(1, 1)).task("b", "completed");
    team.finish().expect_quiet();
}

#[test]
fn a_gateway_that_passes_everything_on_neither_hides_a_ghost_nor_shares_the_blame() {
    let scenario = Scenario::new();
    let [agent, gateway, tools] = ["agent", "gateway", "tools"].map(|name| scenario.process(name));
    for (opener, call) in [(context(1, 1), context(1, 2)), (context(2, 1), context(1, 1))] {
        let (near, far) = (agent.session(&gateway), gateway.session(&tools));
        for ask in [Ask::initialize().meta(opener), tool(call)] {
            let inbound = near.send(ask.clone());
            far.call(ask);
            inbound.done();
        }
        [near, far].iter().for_each(Peer::close);
    }
    let verdict = scenario.finish();
    assert_eq!(verdict.expect(&["confirmed ghost_call 1"]).findings().next().unwrap().pid, Some(agent.pid));
}

pub fn refused(scenario: Scenario, times: u64) -> Verdict {
    let tools = opened(pair(&scenario, Process::session), None);
    (1..=times).for_each(|trace| tools.send(tool(context(trace, 1))).status(404));
    opened(tools.client.session(&tools.server), None).call(tool(context(9, 1)));
    scenario.finish()
}

#[test]
fn calls_after_the_first_refusal_are_suspected() {
    refused(Scenario::new(), 1).expect_quiet();
    refused(Scenario::new(), 3).expect(&["suspected ghost_call 2"]);
}

pub fn refused_by(refuse: fn(Pending), times: u64) -> Verdict {
    let scenario = Scenario::new();
    let tools = opened(pair(&scenario, Process::session), None);
    (1..=times).for_each(|trace| refuse(tools.send(tool(context(trace, 1)))));
    opened(tools.client.session(&tools.server), None).call(tool(context(9, 1)));
    scenario.finish()
}

#[test]
fn a_400_or_an_error_about_the_session_is_a_refusal_too() {
    let refusals: [fn(Pending); 3] = [
        |call| call.status(400),
        |call| call.fail_with(400, -32000, "Bad Request"),
        |call| call.fail_with(200, -32001, "Session not found"),
    ];
    for refuse in refusals {
        refused_by(refuse, 1).expect_quiet();
        refused_by(refuse, 3).expect(&["suspected ghost_call 2"]);
    }
    refused_by(|call| call.fail_with(200, -32602, "Invalid params: session_id is required"), 3)
        .expect_quiet();
    refused_by(|call| call.fail_with(200, -32603, "Conference session 12 not found"), 3).expect_quiet();
    refused_by(|call| call.fail_with(400, -32602, "Invalid params"), 3).expect_quiet();
    refused_by(|call| call.status(503), 3).expect_quiet();
}

#[test]
fn so_is_any_error_from_a_server_that_has_been_restarted() {
    let scenario = Scenario::new();
    let tools = opened(pair(&scenario, Process::session), None);
    tools.server.exit();
    let tools = tools.served_by(&scenario.process("tools").on_port_of(&tools.server));
    (1..=3).for_each(|trace| tools.send(tool(context(trace, 1))).fail());
    scenario.finish().expect(&["suspected ghost_call 2"]);
}

#[test]
fn a_server_that_forks_for_each_call_has_not_been_restarted() {
    let scenario = Scenario::new();
    let tools = pair(&scenario, Process::session);
    for trace in 0..4 {
        let child = tools.served_by(&tools.server.fork());
        if trace == 0 {
            child.call(Ask::initialize());
        } else {
            child.send(tool(context(trace, 1))).fail();
        }
        child.server.exit();
    }
    scenario.finish().expect_quiet();
}

#[test]
fn a_session_that_is_served_again_was_not_refused() {
    for bad_calls in [1, 2] {
        let scenario = Scenario::new();
        let tools = opened(pair(&scenario, Process::session), None);
        for round in [10, 20] {
            (0..bad_calls).for_each(|n| tools.send(tool(context(round + n, 1))).status(400));
            tools.call(tool(context(round + 5, 1)));
        }
        assert_eq!(scenario.finish().expect(&[]).revisions().count() == 0, bad_calls == 1);
    }
}

#[test]
fn calls_that_were_under_way_at_the_refusal_are_quiet() {
    for status in [404, 400] {
        let scenario = Scenario::new();
        let tools = opened(pair(&scenario, Process::session), None);
        let (first, arrive) = (tools.send(tool(context(1, 1))), tools.write(tool(context(2, 1))));
        first.status(status);
        arrive().status(status);
        scenario.finish().expect_quiet();
    }
}

#[test]
fn strict_confirms_whatever_runs_under_a_closed_session() {
    after_reconnect(Scenario::strict(), tool(context(3, 1)), tool(context(1, 1)))
        .expect(&["confirmed ghost_call 1"]);
    refused(Scenario::strict(), 2).expect(&["confirmed ghost_call 1"]);
    refused(Scenario::strict(), 1).expect_quiet();
}

#[test]
fn a_jobs_clean_up_on_another_session_is_only_suspected() {
    for is_opened_after in [false, true] {
        let scenario = Scenario::new();
        let agent = scenario.process("agent");
        let locks = || opened(agent.session(&scenario.process("locks")), context(STARTUP, 1));
        let before = (!is_opened_after).then(locks);
        let own = opened(agent.session(&scenario.process("tools")), context(1, 1));
        own.call(tool(context(1, 2)));
        own.close();
        before.unwrap_or_else(locks).call(tool(context(1, 1)));
        scenario.finish().expect(&["suspected ghost_call 1"]);
    }
}

#[test]
fn a_stdio_server_of_another_program_replaces_nothing() {
    let scenario = Scenario::new();
    let first = opened(pair(&scenario, Process::stdio), context(1, 1));
    first.call(tool(context(1, 2)));
    first.close();
    opened(first.client.stdio(&scenario.process("locks")), context(1, 3)).call(tool(context(1, 1)));
    scenario.finish().expect(&["suspected ghost_call 1"]);
}
