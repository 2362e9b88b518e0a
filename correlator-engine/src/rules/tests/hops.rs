//! `tracestate_dropped` and `context_mutated`.

use super::*;

const STATE: &str = "a=1,b=22,c=333";

fn received() -> Context {
    context(1, 1).state(STATE)
}

/// The worker serves each of `inbound`, and makes one call.
fn hop_from(team: Team, inbound: &[Context], outbound: Ask) -> Verdict {
    let _serving: Vec<_> = inbound.iter().map(|context| team.begin(context.clone())).collect();
    team.tools.call(outbound);
    team.finish()
}

pub fn hop(sent: Context) -> Verdict {
    hop_from(Team::new(), &[received()], tool(sent))
}

#[test]
fn a_lost_tracestate_is_confirmed_under_the_same_parent_and_else_suspected() {
    hop(context(1, 1)).expect(&["confirmed tracestate_dropped 1"]);
    hop(context(1, 2)).expect(&["suspected tracestate_dropped 1"]);
    hop(received()).expect_quiet();
}

#[test]
fn a_plain_http_request_is_a_hop_too() {
    let team = Team::new();
    let _serving = team.begin(received());
    let api = team.worker.http(&team.scenario.unobserved("api"));
    api.call(Ask::http("GET", "/rates", "").header(context(1, 1)));
    team.finish().expect(&["confirmed tracestate_dropped 1"]);
}

#[test]
fn legal_edits_under_a_new_parent_are_quiet() {
    for state in
        [STATE, "d=4,a=1,b=22,c=333", "c=3,a=1,b=22", "c=9,b=2,a=1", "a=1,c=333", "a=1", " a=1 , b=22"]
    {
        hop(context(1, 2).state(state)).expect_quiet();
        hop_from(Team::strict(), &[received()], tool(context(1, 2).state(state))).expect_quiet();
    }
}

#[test]
fn a_trace_restart_loses_no_tracestate() {
    hop(context(2, 1)).expect(&["suspected context_dropped 1"]);
}

#[test]
fn a_change_counts_only_against_every_request_in_the_trace() {
    for explained in [context(1, 1), received().flags(0), context(1, 1).state("c=333,b=22,a=1")] {
        hop_from(Team::new(), &[received(), explained.clone()], tool(explained)).expect_quiet();
    }
    hop_from(Team::new(), &[received(), context(1, 2).state(STATE)], tool(context(1, 1)))
        .expect(&["suspected tracestate_dropped 1"]);
}

#[test]
fn a_callback_is_no_cause_of_its_traces_origin() {
    let team = Team::new();
    team.tools.call(tool(context(1, 1)));
    hop_from(team, &[context(1, 2).state(STATE)], tool(context(1, 3))).expect_quiet();
}

#[test]
fn a_hop_is_not_confirmed_after_a_gap_or_a_late_attach() {
    let team = Team::new();
    team.scenario.blind();
    hop_from(team, &[received()], tool(context(1, 1))).expect_quiet();
    let reversed = || tool(context(1, 2).state("c=333,b=22,a=1"));
    hop_from(Team::attached_late(), &[received()], reversed()).expect(&["suspected context_mutated 1"]);
    // No unseen request would have this very parent id.
    hop_from(Team::attached_late(), &[received()], tool(context(1, 1)))
        .expect(&["confirmed tracestate_dropped 1"]);
}

pub fn reconnecting(scenario: Scenario, after: Context) -> Verdict {
    let first = opened(pair(&scenario, Process::session), None);
    first.call(tool(received()));
    first.close();
    opened(first.client.session(&first.server), None).call(tool(after));
    scenario.finish()
}

#[test]
fn a_reconnect_is_judged_like_a_hop() {
    reconnecting(Scenario::new(), context(1, 1)).expect(&["confirmed tracestate_dropped 1"]);
    reconnecting(Scenario::new(), context(1, 2)).expect(&["suspected tracestate_dropped 1"]);
    for after in [context(1, 2).state(STATE), context(1, 2).state("a=1"), context(2, 1)] {
        reconnecting(Scenario::new(), after).expect_quiet();
    }
}

#[test]
fn strict_wants_the_same_tracestate_across_a_reconnect() {
    reconnecting(Scenario::strict(), context(1, 2).state("a=1")).expect(&["confirmed tracestate_dropped 1"]);
    reconnecting(Scenario::strict(), context(1, 2).state(STATE)).expect_quiet();
}

#[test]
fn a_forbidden_change_is_confirmed() {
    for sent in [
        received().flags(0),
        context(1, 1).state("b=22,a=1,c=333"),
        context(1, 2).state("c=333,b=22,a=1"),
        context(1, 2).state("a=1,b=22,c=3"),
    ] {
        hop(sent).expect(&["confirmed context_mutated 1"]);
    }
}

#[test]
fn a_change_under_the_same_parent_is_suspected_and_confirmed_by_strict() {
    for state in ["d=4,a=1,b=22,c=333", "a=1,b=22"] {
        let sent = || context(1, 1).state(state);
        hop(sent()).expect(&["suspected context_mutated 1"]);
        hop_from(Team::strict(), &[received()], tool(sent())).expect(&["confirmed context_mutated 1"]);
    }
}

/// A vendor that writes its member again with the same value does this too.
#[test]
fn a_member_moved_to_the_front_under_a_new_parent_is_only_suspected() {
    for state in ["c=333,a=1,b=22", "d=4,b=22,a=1,c=333"] {
        hop(context(1, 2).state(state)).expect(&["suspected context_mutated 1"]);
    }
}

#[test]
fn legal_changes_of_the_flags_are_quiet() {
    hop(context(1, 2).state(STATE).flags(0)).expect_quiet();
    hop_from(Team::new(), &[received().flags(3)], tool(received())).expect_quiet();
}

#[test]
fn a_request_that_has_been_answered_may_be_the_cause_too() {
    let team = Team::new();
    team.begin(context(1, 9).state("c=333,b=22,a=1")).done();
    let sent = tool(context(1, 2).state("c=333,b=22,a=1"));
    hop_from(team, &[received()], sent).expect(&["suspected context_mutated 1"]);
}
