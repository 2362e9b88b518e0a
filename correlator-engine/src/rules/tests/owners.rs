//! Whose a task is: one id can mean several tasks, and one task can be asked about in several places.

use super::*;

const LATE_WRITE: &[&str] = &["confirmed write_after_cancel 1"];

#[test]
fn each_end_of_an_mcp_session_has_task_ids_of_its_own() {
    let scenario = Scenario::new();
    let tools = opened(pair(&scenario, Process::stdio), None);
    let as_task = |ask: Ask| ask.param("task", json!({}));
    tools.send(as_task(tool(context(1, 1)))).task("1", "working");
    let sampling = as_task(Ask::rpc("sampling/createMessage", json!({})).meta(context(1, 2)));
    tools.reversed().send(sampling).task("1", "working");
    tools.notify("notifications/tasks/status", json!({"taskId": "1", "status": "completed"}));
    tools.reversed().send(Ask::get_task("1")).task("1", "completed");
    scenario.wait(5000);
    tools.send(Ask::get_task("1")).task("1", "working");
    scenario.finish().expect_quiet();
}

#[test]
fn each_agent_on_a_port_has_task_ids_of_its_own() {
    for dialect in Dialect::ALL {
        for (written_in, expected) in [(2, &[][..]), (1, LATE_WRITE)] {
            let team = Team::on(Scenario::new(), dialect);
            let agents = ["/billing", "/travel"].map(|base| team.tasks.under(base));
            for (agent, trace) in agents.iter().zip(1..) {
                agent.send(Ask::message().header(context(trace, 1))).task("1", "working");
            }
            agents[0].send(Ask::cancel_task("1")).task("1", "canceled");
            team.scenario.wait(5000);
            agents[1].send(Ask::get_task("1")).task("1", "working");
            team.memory.call(write(context(written_in, 2)));
            team.finish().expect(expected);
        }
    }
}

#[test]
fn each_tenant_has_task_ids_of_its_own() {
    let team = Team::new();
    let ask = |ask: Ask, tenant: &str| team.tasks.send(ask.param("tenant", json!(tenant)));
    ask(Ask::message().header(context(1, 1)), "a").task("1", "working");
    ask(Ask::message().header(context(2, 1)), "b").task("1", "working");
    ask(Ask::cancel_task("1"), "a").task("1", "canceled");
    team.scenario.wait(5000);
    ask(Ask::get_task("1"), "b").task("1", "working");
    team.finish().expect_quiet();
}

#[test]
fn a_task_is_cancelled_through_any_binding_of_its_agent() {
    let team = Team::new();
    team.begin(context(1, 1)).task("1", "working");
    let rest = team.planner.a2a(&team.worker, Dialect::Rest10).under("/rest");
    rest.send(Ask::cancel_task("1")).task("1", "canceled");
    team.scenario.wait(200);
    team.memory.call(write(context(1, 2)));
    team.finish().expect(LATE_WRITE);
}

#[test]
fn a_poll_or_a_cancel_on_another_worker_leaves_the_task_where_it_runs() {
    for (polls_other, cancels_other) in [(true, false), (false, true), (true, true)] {
        let team = Team::new();
        let other = team.tasks.served_by(&team.scenario.process("worker").on_port_of(&team.worker));
        let worker = |is_other| if is_other { &other } else { &team.tasks };
        team.begin(context(1, 1)).task("t", "working");
        worker(polls_other).send(Ask::get_task("t")).task("t", "working");
        worker(cancels_other).send(Ask::cancel_task("t")).task("t", "canceled");
        team.scenario.wait(200);
        team.memory.call(write(context(1, 2)));
        // It serves nothing now, so it may start a trace.
        team.tools.call(tool(context(9, 1)));
        team.finish().expect(LATE_WRITE);
    }
}

#[test]
fn each_turn_is_served_by_the_worker_that_read_it() {
    let team = Team::new();
    let other = team.tasks.served_by(&team.scenario.process("worker").on_port_of(&team.worker));
    team.begin(context(1, 1)).task("t", "input-required");
    other.send(Ask::message().task("t").header(context(2, 1))).task("t", "working");
    team.tools.call(tool(context(8, 1)));
    team.cancel("t");
    other.server.http(&team.memory.server).call(write(context(2, 2)));
    let verdict = team.finish();
    assert_eq!(verdict.expect(LATE_WRITE).findings().next().unwrap().pid, Some(other.server.pid));
}

#[test]
fn another_workers_view_of_the_store_may_lag_for_a_moment() {
    for (pause, line) in [(0, "suspected work_after_cancel 0"), (5000, "confirmed work_after_cancel 0")] {
        let team = Team::new();
        let other = team.tasks.served_by(&team.scenario.process("worker").on_port_of(&team.worker));
        team.cancelled("t", 1);
        team.scenario.wait(pause);
        other.send(Ask::get_task("t")).task("t", "working");
        team.finish().expect(&[line]);
    }
}

#[test]
fn work_for_a_later_request_in_a_cancelled_tasks_trace_is_not_the_tasks() {
    let later = |ask: Ask| {
        let team = Team::new();
        team.cancelled("t", 1);
        team.planner.http(&team.worker).call(Ask::http("POST", "/report", "").header(context(1, 9)));
        team.scenario.wait(200);
        team.memory.call(ask);
        team.finish()
    };
    later(tool(context(1, 10))).expect_quiet();
    later(write(context(1, 10))).expect(&["suspected write_after_cancel 1"]);
}

#[test]
fn agents_that_differ_by_their_query_have_task_ids_of_their_own() {
    let team = Team::new();
    let [one, other] = ["/?agent=a&path=", "/?agent=b&path="].map(|base| team.tasks.under(base));
    one.send(Ask::message().header(context(1, 1))).task("1", "working");
    other.send(Ask::message().header(context(2, 1))).task("1", "working");
    one.send(Ask::cancel_task("1")).task("1", "canceled");
    other.send(Ask::get_task("1")).task("1", "completed");
    team.finish().expect_quiet();
}
