//! Which of a call's violations are reported, and at what level the call itself is.

use super::*;
use crate::record::{Level, Rule};

/// The worker serves `inbound`, and makes a call whose header stays in its session's trace.
fn with_stale_header(inbound: Context, sent: Context) -> Verdict {
    let team = Team::new();
    let _serving = team.begin(inbound);
    team.tools.call(tool(sent).header(context(STARTUP, 9)));
    team.finish()
}

#[test]
fn a_suspicion_hides_another_but_not_a_confirmed_fault() {
    let (stateful, stale) = (context(1, 1).state("a=1"), "suspected session_scoped_context 1");
    let both = with_stale_header(stateful.clone(), context(1, 1));
    let mut calls = both.expect(&["confirmed tracestate_dropped 1", stale]).calls();
    let verdict = calls.find_map(|call| call.suspicion.as_ref()).unwrap();
    assert_eq!(
        (&*verdict.rules, verdict.level),
        (&[Rule::TracestateDropped, Rule::SessionScopedContext][..], Level::Confirmed)
    );
    with_stale_header(stateful.clone(), context(1, 2)).expect(&[stale]);
    with_stale_header(stateful.clone(), stateful).expect(&[stale]);
}

#[test]
fn a_confirmed_call_does_not_raise_a_suspected_one() {
    let team = Team::new();
    team.begin(context(1, 1)).task("t", "working");
    team.tasks.send(Ask::cancel_task("t")).task("t", "canceled");
    let maybe_queued = team.memory.send(write(context(1, 2)));
    team.scenario.wait(200);
    team.memory.call(write(context(1, 3)));
    maybe_queued.done();
    let verdict = team.finish();
    let calls = verdict.expect(&["confirmed write_after_cancel 2"]).calls();
    let levels: Vec<_> = calls.filter_map(|call| Some(call.suspicion.as_ref()?.level)).collect();
    assert_eq!(levels, [Level::Confirmed, Level::Suspected]);
}
