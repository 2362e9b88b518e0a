//! What has been forgotten is not taken never to have happened.

use super::*;

/// The worker sends in more traces than are remembered.
fn flood(team: &Team) {
    let bulk = team.worker.http(&team.scenario.unobserved("bulk"));
    for trace in (100_000..133_000).step_by(2) {
        bulk.call(Ask::rpc("ping", json!({})).meta(context(trace, 1)).header(context(trace + 1, 1)));
    }
}

#[test]
fn a_trace_that_has_aged_out_is_not_taken_for_a_new_one() {
    let team = Team::new();
    team.tools.call(tool(context(7, 1)));
    flood(&team);
    let _serving = team.begin(context(1, 1));
    team.tools.call(tool(context(7, 2)));
    team.tools.call(tool(context(8, 1)));
    let verdict = team.finish();
    let finding = verdict.expect(&["suspected context_dropped 1"]).findings().next().unwrap();
    assert_eq!(finding.context.as_ref().unwrap().traceparent(), context(8, 1).traceparent);
    assert!(verdict.summary.evictions.is_empty() && verdict.summary.aged["traces"] > 0);
}

#[test]
fn a_task_that_is_being_served_keeps_its_trace() {
    let team = Team::new();
    team.begin(context(1, 1)).task("t", "working");
    flood(&team);
    team.cancel("t");
    team.memory.call(write(context(1, 2)));
    team.finish().expect(&["confirmed write_after_cancel 1"]);
}
