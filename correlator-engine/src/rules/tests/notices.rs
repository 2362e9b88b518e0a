//! `no_context`, `carrier_conflict` and `reordered_fanout`.

use super::*;

pub fn calling_with(contexts: &[Option<Context>]) -> Verdict {
    let scenario = Scenario::new();
    let tools = opened(pair(&scenario, Process::stdio), None);
    contexts.iter().for_each(|context| tools.call(tool(context.clone())));
    scenario.finish()
}

#[test]
fn a_client_with_no_context_at_all_gets_a_notice() {
    calling_with(&[None, None, None]).expect(&["notice no_context 3"]);
    calling_with(&[None, Some(context(1, 1)), None]).expect_quiet();
    calling_with(&[]).expect_quiet();
}

#[test]
fn each_pair_gets_one_notice_however_many_sessions_it_has() {
    let scenario = Scenario::new();
    let [agent, one, other] = ["agent", "one", "other"].map(|name| scenario.process(name));
    [&one, &one, &other].into_iter().for_each(|server| opened(agent.session(server), None).call(tool(None)));
    scenario.finish().expect(&["notice no_context 2", "notice no_context 1"]);
}

pub fn with_header(header: Context) -> Verdict {
    let scenario = Scenario::new();
    let tools = opened(pair(&scenario, Process::session), None);
    (0..2).for_each(|_| tools.call(tool(context(1, 1)).header(header.clone())));
    scenario.finish()
}

#[test]
fn carriers_in_different_traces_get_a_notice() {
    with_header(context(2, 1)).expect(&["notice carrier_conflict 2"]);
    with_header(context(1, 2)).expect_quiet();
}

/// The second call is read first.
pub fn overtaken(trace: u64, by_another_thread: bool) -> Verdict {
    let scenario = Scenario::new();
    let tools = pair(&scenario, Process::http);
    let arrive = tools.write(tool(context(1, 1)));
    let second = if by_another_thread { tools.used_by(&tools.client.another_thread()) } else { tools };
    second.call(Ask::tool("subtract").meta(context(trace, 2)));
    arrive().done();
    scenario.finish()
}

#[test]
fn siblings_that_overtake_each_other_get_a_notice() {
    overtaken(1, false).expect(&["notice reordered_fanout 1"]);
    overtaken(2, false).expect_quiet();
    overtaken(1, true).expect_quiet();
}
