//! `context_dropped`.

use super::*;

const SUSPECTED: &[&str] = &["suspected context_dropped 1"];
const CONFIRMED: &[&str] = &["confirmed context_dropped 1"];

fn search(name: &str, query: &str) -> Ask {
    Ask::tool(name).arguments(json!({"query": query}))
}

/// The worker acts as a gateway: it serves each of `inbound`, and makes one call.
fn relaying(team: Team, inbound: impl IntoIterator<Item = Ask>, outbound: Ask) -> Verdict {
    let gateway = team.planner.http(&team.worker);
    let serving: Vec<_> = inbound.into_iter().map(|ask| gateway.send(ask)).collect();
    team.tools.call(outbound);
    serving.into_iter().for_each(Pending::done);
    team.finish()
}

fn traced() -> Ask {
    search("web__lookup", "rates").meta(context(1, 1))
}

pub fn gateway_sending(name: &str, query: &str) -> Verdict {
    relaying(Team::new(), [traced()], search(name, query))
}

#[test]
fn a_call_passed_on_without_its_context_is_confirmed() {
    gateway_sending("web__lookup", "rates").expect(CONFIRMED);
    gateway_sending("lookup", "rates").expect(CONFIRMED);
    relaying(Team::new(), [traced()], search("lookup", "rates").header(context(1, 2))).expect_quiet();
}

#[test]
fn a_message_passed_on_without_its_context_is_confirmed() {
    for (passed_on, expected) in [("m", CONFIRMED), ("another", SUSPECTED)] {
        let team = Team::new();
        let _serving = team.tasks.send(Ask::message().message_id("m").header(context(1, 1)));
        team.worker.a2a(&team.tools.server, Dialect::Rest10).call(Ask::message().message_id(passed_on));
        team.finish().expect(expected);
    }
}

#[test]
fn another_call_with_no_context_or_a_new_trace_is_suspected() {
    gateway_sending("lookup", "news").expect(SUSPECTED);
    gateway_sending("up", "rates").expect(SUSPECTED);
    relaying(Team::new(), [traced()], search("lookup", "rates").meta(context(2, 1))).expect(SUSPECTED);
}

#[test]
fn an_untraced_request_explains_an_untraced_call_unless_that_relays_a_traced_one() {
    let untraced = |query| search("web__lookup", query);
    relaying(Team::new(), [traced(), untraced("rates")], search("lookup", "rates"))
        .expect(&["notice no_context 1"]);
    relaying(Team::new(), [traced(), untraced("news")], search("lookup", "other"))
        .expect(&["notice no_context 1"]);
    relaying(Team::new(), [traced(), untraced("news")], search("lookup", "rates")).expect(CONFIRMED);
}

#[test]
fn a_process_that_serves_nothing_drops_nothing() {
    relaying(Team::new(), [], tool(None)).expect(&["notice no_context 1"]);
    relaying(Team::new(), [], tool(context(2, 1))).expect_quiet();
    let polls = [Ask::get_task("t").meta(context(1, 1)), Ask::http("GET", "/health", "")];
    relaying(Team::new(), polls, tool(context(2, 1))).expect_quiet();
}

#[test]
fn a_job_of_its_own_may_go_on_while_it_serves() {
    let team = Team::new();
    team.tools.call(tool(context(2, 1)));
    relaying(team, [traced()], tool(context(2, 2))).expect_quiet();
}

#[test]
fn an_unseen_request_may_explain_it_after_a_gap_or_a_late_attach() {
    relaying(Team::attached_late(), [traced()], tool(context(2, 1))).expect_quiet();
    let team = Team::new();
    team.scenario.blind();
    relaying(team, [traced()], search("lookup", "rates")).expect(&["notice no_context 1"]);
    let team = Team::attached_late();
    team.scenario.wait(LONG);
    relaying(team, [traced()], tool(context(2, 1))).expect(SUSPECTED);
}

#[test]
fn a_call_that_only_resembles_one_that_is_passed_on_is_suspected() {
    for contexts in [[None, Some(context(1, 2))], [Some(context(1, 2)), None]] {
        let team = Team::new();
        let inbound = team.planner.http(&team.worker).send(traced());
        contexts.into_iter().for_each(|context| team.tools.call(search("lookup", "rates").meta(context)));
        inbound.done();
        team.finish().expect(SUSPECTED);
    }
}

#[test]
fn a_call_with_no_arguments_is_passed_on_only_if_the_inbound_one_waited_for_it() {
    for (pause, expected) in [(0, CONFIRMED), (400, SUSPECTED)] {
        let team = Team::new();
        let inbound = team.planner.http(&team.worker).send(Ask::tool("status").meta(context(1, 1)));
        team.scenario.wait(pause);
        team.tools.call(Ask::tool("status"));
        team.scenario.wait(pause);
        inbound.done();
        team.finish().expect(expected);
    }
}

#[test]
fn arguments_that_differ_only_slightly_make_another_call() {
    let ask = |value| Ask::tool("get").arguments(json!({"id": value}));
    for [one, other] in
        [[json!(1234567890123456789_u64), json!(1234567890123456788_u64)], [json!([]), json!({})]]
    {
        relaying(Team::new(), [ask(one).meta(context(1, 1))], ask(other)).expect(SUSPECTED);
    }
}

#[test]
fn a_call_is_not_passed_on_if_the_inbound_one_goes_on_in_another_form_or_does_not_wait() {
    for goes_on in [true, false] {
        let team = Team::new();
        let inbound = team.planner.http(&team.worker).send(traced());
        team.scenario.wait(300);
        team.tools.call(search("lookup", "rates"));
        match goes_on {
            true => team.tools.call(search("lookup", "today's rates").meta(context(1, 2))),
            false => team.scenario.wait(300),
        }
        inbound.done();
        team.finish().expect(SUSPECTED);
    }
}
