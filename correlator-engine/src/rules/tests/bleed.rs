//! `session_scoped_context` and `process_scoped_context`.

use super::*;

/// One task for each trace, served alone, during which the worker calls its tools with `call(trace)`.
fn serve(team: &Team, traces: &[u64], call: impl Fn(u64) -> Context) {
    for &trace in traces {
        let turn = team.begin(context(trace, 1));
        team.tools.call(tool(call(trace)));
        turn.task(&format!("t{}", team.scenario.now().0), "completed");
    }
}

fn in_startup(trace: u64) -> Context {
    context(STARTUP, 100 + trace)
}

pub fn stale(team: Team, traces: &[u64]) -> Verdict {
    serve(&team, traces, in_startup);
    team.finish()
}

#[test]
fn stale_calls_are_suspected_in_one_request_and_confirmed_in_two() {
    stale(Team::new(), &[1]).expect(&["suspected session_scoped_context 1"]);
    stale(Team::new(), &[1, 2, 3]).expect(&["confirmed session_scoped_context 3"]);
    let team = Team::new();
    serve(&team, &[1, 2, 3], |trace| context(trace, 2));
    team.finish().expect_quiet();
}

#[test]
fn plain_http_requests_are_witnesses_too() {
    let team = Team::new();
    let site = team.scenario.unobserved("browser").http(&team.worker);
    for trace in [1, 2] {
        let request = site.send(Ask::http("POST", "/chat", "hello").header(context(trace, 1)));
        team.tools.call(tool(in_startup(trace)));
        request.done();
    }
    team.finish().expect(&["confirmed session_scoped_context 2"]);
}

#[test]
fn with_no_traced_opener_the_first_call_stands_in() {
    let team = Team::new();
    let team = Team { tools: team.worker.http(&team.tools.server), ..team };
    serve(&team, &[1, 2, 3], |trace| context(1, 100 + trace));
    team.finish().expect(&["confirmed session_scoped_context 2"]);
}

#[test]
fn two_requests_are_no_witness_unless_alone_consecutive_and_in_their_own_traces() {
    const SUSPECTED: &[&str] = &["suspected session_scoped_context 2"];
    stale(Team::new(), &[1, 1]).expect(SUSPECTED);

    let team = Team::new();
    let _overlapping = team.begin(context(9, 1));
    stale(team, &[1, 2]).expect(SUSPECTED);

    let team = Team::new();
    serve(&team, &[1], in_startup);
    team.begin(context(9, 1)).task("between", "completed");
    stale(team, &[2]).expect(SUSPECTED);

    let team = Team::new();
    for trace in [1, 2] {
        let turn = team.begin(context(trace, 1));
        [in_startup(trace), context(trace, 2)].into_iter().for_each(|it| team.tools.call(tool(it)));
        turn.task(&trace.to_string(), "completed");
    }
    team.finish().expect(SUSPECTED);
}

#[test]
fn a_call_while_idle_shows_a_background_job_whenever_it_comes() {
    for team in [Team::new, Team::strict] {
        for (before, after) in [(&[][..], &[1, 2][..]), (&[1], &[2]), (&[1, 2], &[])] {
            let team = team();
            serve(&team, before, in_startup);
            team.tools.call(tool(in_startup(9)));
            stale(team, after).expect(&["suspected session_scoped_context 2"]);
        }
    }
}

#[test]
fn a_call_while_idle_does_not_excuse_a_breach_of_the_house_rules() {
    let team = Team::strict();
    serve(&team, &[1, 2], |_| context(STARTUP, 1));
    team.tools.call(tool(in_startup(9)));
    team.finish().expect(&["confirmed session_scoped_context 2"]);
}

#[test]
fn nothing_is_confirmed_across_a_gap_or_a_late_attach() {
    stale(Team::attached_late(), &[1, 2]).expect(&["suspected session_scoped_context 2"]);
    let team = Team::new();
    serve(&team, &[1], in_startup);
    team.scenario.losing(&team.worker, || team.begin(context(STARTUP, 9)));
    stale(team, &[2, 3]).expect(&["suspected session_scoped_context 1"]);
}

#[test]
fn work_after_its_request_was_answered_stays_suspected() {
    let team = Team::new();
    let team = Team { tools: team.worker.http(&team.tools.server), ..team };
    serve(&team, &[1], |_| context(1, 2));
    team.tools.call(tool(context(1, 3)));
    serve(&team, &[2, 3], |trace| context(1, 100 + trace));
    team.finish().expect(&["suspected session_scoped_context 2"]);
}

/// An agent that serves nothing. Its opener is in trace 1.
fn calling(scenario: Scenario, opener: Ask, calls: impl IntoIterator<Item = Ask>) -> Verdict {
    let tools = pair(&scenario, Process::session);
    std::iter::once(opener).chain(calls).for_each(|ask| tools.call(ask));
    scenario.finish()
}

fn opener() -> Ask {
    Ask::initialize().meta(context(1, 1)).header(context(1, 1))
}

pub fn repeating_the_opener(scenario: Scenario) -> Verdict {
    calling(scenario, opener(), [(); 2].map(|()| tool(context(1, 1))))
}

#[test]
fn the_openers_very_context_is_suspected_and_confirmed_by_strict() {
    repeating_the_opener(Scenario::new()).expect(&["suspected session_scoped_context 2"]);
    repeating_the_opener(Scenario::strict()).expect(&["confirmed session_scoped_context 2"]);
}

pub fn header_left_behind() -> Verdict {
    calling(Scenario::new(), opener(), [2, 3, 4].map(|n| tool(context(n, 1)).header(context(1, n))))
}

#[test]
fn either_carrier_is_a_witness_against_the_other() {
    header_left_behind().expect(&["confirmed session_scoped_context 3"]);
    calling(Scenario::new(), opener(), [2, 3].map(|n| tool(context(1, n)).header(context(n, 1))))
        .expect(&["confirmed session_scoped_context 2"]);
}

#[test]
fn an_http_client_that_starts_a_trace_for_each_request_is_no_witness() {
    let ask = |ask: Ask, n| ask.meta(context(1, n)).header(context(10 + n, 1));
    calling(Scenario::new(), ask(Ask::initialize(), 1), [2, 3].map(|n| ask(Ask::tool("add"), n)))
        .expect(&["notice carrier_conflict 2"]);
}

#[test]
fn nor_is_that_of_a_batch_job_which_works_under_its_environment() {
    let scenario = Scenario::new();
    let tools = scenario.process_with("job", context(1, 1)).http(&scenario.process("tools"));
    (2..6).for_each(|n| tools.call(tool(context(1, n)).header(context(10 + n, 1))));
    scenario.finish().expect(&["notice carrier_conflict 4"]);
}

#[test]
fn nor_is_one_that_has_no_context_in_the_threads_of_a_pool() {
    let scenario = Scenario::new();
    let tools = pair(&scenario, Process::session);
    tools.call(opener());
    let pool = tools.used_by(&tools.client.another_thread());
    (2..5).for_each(|n| pool.call(tool(context(1, n)).header(context(10 + n, 1))));
    scenario.finish().expect(&["notice carrier_conflict 3"]);
}

#[test]
fn one_long_job_with_fresh_parents_is_quiet() {
    for scenario in [Scenario::new(), Scenario::strict()] {
        calling(scenario, opener(), (2..9).map(|span| tool(context(1, span)))).expect_quiet();
    }
}

pub fn sharing_their_jobs_span(scenario: Scenario) -> Verdict {
    calling(scenario, opener(), [2, 2, 3, 3].map(|job| tool(context(job, 1))))
}

#[test]
fn calls_may_share_their_jobs_span_unless_strict() {
    sharing_their_jobs_span(Scenario::new()).expect_quiet();
    sharing_their_jobs_span(Scenario::strict()).expect(&["confirmed session_scoped_context 2"]);
}

#[test]
fn strict_confirms_a_shared_parent_that_is_stale_as_well() {
    let team = Team::strict();
    serve(&team, &[1], in_startup);
    let _serving = team.begin(context(1, 2));
    team.tools.call(tool(in_startup(1)));
    team.finish().expect(&["confirmed session_scoped_context 2"]);
}

#[test]
fn listings_pings_and_polls_are_never_judged() {
    let asks = ["tools/list", "ping", "tasks/get"].map(|it| Ask::rpc(it, json!({})).meta(context(1, 1)));
    calling(Scenario::strict(), opener(), asks).expect_quiet();
}

#[test]
fn a_session_for_each_task_on_a_busy_worker_is_quiet() {
    let team = Team::new();
    let turns = [1, 2, 3].map(|n| (n, team.begin(context(n, 1))));
    let sessions = [1, 2, 3].map(|n| opened(team.worker.session(&team.tools.server), context(n, 2)));
    for ((n, turn), session) in turns.into_iter().zip(sessions) {
        [2, 3].into_iter().for_each(|span| session.call(tool(context(n, span))));
        session.close();
        turn.task(&n.to_string(), "completed");
    }
    team.finish().expect_quiet();
}

#[test]
fn a_tasks_own_session_outlasts_an_older_task_of_its_trace_and_a_gap() {
    let interruptions: [fn(&Team, Pending); 2] = [|_, older| older.done(), |team, _| team.scenario.blind()];
    for interrupt in interruptions {
        let team = Team::new();
        let (older, _own) = (team.begin(context(1, 1)), team.begin(context(1, 2)));
        let session = opened(team.worker.session(&team.tools.server), context(1, 3));
        interrupt(&team, older);
        session.call(tool(context(1, 3)));
        session.close();
        team.tools.call(tool(context(1, 3)));
        team.finish().expect_quiet();
    }
}

const GIVEN: u64 = 0xe27;

fn started_with_a_context(scenario: Scenario) -> Team {
    Team::around(scenario.process_with("worker", context(GIVEN, 1)), scenario, Dialect::JsonRpc10)
}

pub fn in_the_environments_trace(traces: &[u64]) -> Verdict {
    let team = started_with_a_context(Scenario::new());
    serve(&team, traces, |trace| context(GIVEN, 100 + trace));
    team.finish()
}

#[test]
fn the_environments_trace_is_suspected_in_one_request_and_confirmed_in_two() {
    in_the_environments_trace(&[1]).expect(&["suspected process_scoped_context 1"]);
    in_the_environments_trace(&[1, 2]).expect(&["confirmed process_scoped_context 2"]);
    let team = started_with_a_context(Scenario::new());
    serve(&team, &[1, 2, GIVEN], |trace| context(trace, 2));
    team.finish().expect_quiet();
}

#[test]
fn the_environment_is_blamed_before_a_session_opened_in_its_trace() {
    let team = started_with_a_context(Scenario::new());
    let team = Team { tools: opened(team.worker.stdio(&team.tools.server), context(GIVEN, 1)), ..team };
    serve(&team, &[1, 2], |_| context(GIVEN, 1));
    team.finish().expect(&["confirmed process_scoped_context 2"]);
}

#[test]
fn a_batch_job_may_work_under_its_environment_unless_strict() {
    let batch = |scenario: Scenario, span| {
        let job = scenario.process_with("job", context(GIVEN, 1));
        for _ in 0..2 {
            let tools = opened(job.stdio(&job.spawn("tools", None)), context(GIVEN, 1));
            tools.call(tool(context(GIVEN, span)));
            tools.close();
        }
        scenario.finish()
    };
    batch(Scenario::new(), 1).expect_quiet();
    batch(Scenario::new(), 2).expect_quiet();
    batch(Scenario::strict(), 2).expect_quiet();
    batch(Scenario::strict(), 1).expect(&["confirmed process_scoped_context 1", "confirmed ghost_call 1"]);
}
