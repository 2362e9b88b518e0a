//! `tracestate_lost_on_respawn`.

use super::*;

const CONFIRMED: &[&str] = &["confirmed tracestate_lost_on_respawn 1"];

fn full(span: u64) -> Context {
    context(1, span).state("ot=th:8,acme=eu")
}

/// Runs a job to its end. It makes one call.
fn run(supervisor: &Process, tools: &Process, environment: Option<Context>, call: Context) {
    let job = supervisor.spawn("job", environment);
    job.http(tools).call(tool(call));
    job.exit();
}

fn jobs(scenario: Scenario, runs: [(Option<Context>, Context); 2]) -> Verdict {
    let (supervisor, tools) = (scenario.process("supervisor"), scenario.process("tools"));
    runs.into_iter().for_each(|(environment, call)| run(&supervisor, &tools, environment, call));
    scenario.finish()
}

/// Each job calls with the `tracestate` that it was given.
pub fn restarted(scenario: Scenario, first: Context, second: Context) -> Verdict {
    let run = |given: Context, span| {
        let traceparent = format!("{}{span:016x}-01", &given.traceparent[..36]);
        (Some(given.clone()), Context { traceparent, ..given })
    };
    jobs(scenario, [run(first, 20), run(second, 30)])
}

#[test]
fn a_successor_without_the_tracestate_is_confirmed_once() {
    restarted(Scenario::new(), full(1), context(1, 1)).expect(CONFIRMED);
    jobs(Scenario::new(), [(None, full(2)), (None, context(1, 3))]).expect(CONFIRMED);
}

#[test]
fn the_environment_alone_is_evidence() {
    let scenario = Scenario::new();
    scenario.process_with("job", full(1)).exit();
    scenario.process_with("job", context(1, 1));
    scenario.finish().expect(&["confirmed tracestate_lost_on_respawn 0"]);
}

/// A launcher calls its server with the context that it gave it, before a crash and after.
pub fn relaunched(is_wrapped: bool) -> Verdict {
    let scenario = Scenario::new();
    let launcher = scenario.process("launcher");
    for (given, call) in [(full(1), full(2)), (context(1, 1), context(1, 3))] {
        let wrapper = is_wrapped.then(|| launcher.spawn("npx", given.clone()));
        let tools =
            opened(launcher.stdio(&wrapper.as_ref().unwrap_or(&launcher).spawn("server", given)), None);
        tools.call(tool(call));
        tools.close();
        [&tools.server].into_iter().chain(&wrapper).for_each(Process::exit);
    }
    scenario.finish()
}

#[test]
fn a_launcher_gets_one_finding_for_the_environment_and_its_calls() {
    for is_wrapped in [false, true] {
        let verdict = relaunched(is_wrapped);
        assert_eq!(verdict.expect(CONFIRMED).findings().next().unwrap().program.as_deref(), Some("launcher"));
    }
}

#[test]
fn so_it_does_however_often_it_starts_a_wrapped_server_that_makes_calls() {
    let scenario = Scenario::new();
    let [launcher, tools] = ["launcher", "tools"].map(|name| scenario.process(name));
    for given in [full(1), context(1, 1), context(1, 1)] {
        let wrapper = launcher.spawn("sh", given.clone());
        run(&wrapper, &tools, Some(given.clone()), given);
        wrapper.exit();
    }
    scenario.finish().expect(&["confirmed tracestate_lost_on_respawn 2"]);
}

#[test]
fn a_wrapper_and_its_program_lose_it_once() {
    let scenario = Scenario::new();
    let [supervisor, tools] = ["supervisor", "tools"].map(|name| scenario.process(name));
    for given in [full(1), context(1, 1)] {
        let wrapper = supervisor.spawn("npx", given.clone());
        run(&wrapper, &tools, Some(given.clone()), given);
        wrapper.exit();
    }
    scenario.finish().expect(CONFIRMED);
}

#[test]
fn runs_that_share_only_a_cgroup_need_one_traceparent_to_be_confirmed() {
    for (span, expected) in [(1, CONFIRMED), (2, &["suspected tracestate_lost_on_respawn 1"])] {
        let scenario = Scenario::new();
        let [shell, tools] = ["shell", "tools"].map(|name| scenario.process(name));
        run(&shell.spawn("one", None), &tools, Some(full(1)), full(10));
        run(&shell.spawn("other", None), &tools, Some(context(1, span)), context(1, 20));
        scenario.finish().expect(expected);
    }
}

#[test]
fn some_members_gone_is_suspected_and_any_change_is_confirmed_by_strict() {
    let (fewer, updated) = (context(1, 1).state("ot=th:8"), context(1, 1).state("acme=us,ot=th:8"));
    restarted(Scenario::new(), full(1), fewer.clone()).expect(&["suspected tracestate_lost_on_respawn 1"]);
    restarted(Scenario::new(), full(1), updated.clone()).expect_quiet();
    restarted(Scenario::strict(), full(1), fewer).expect(CONFIRMED);
    restarted(Scenario::strict(), full(1), updated).expect(CONFIRMED);
    restarted(Scenario::strict(), full(1), full(1)).expect_quiet();
}

#[test]
fn a_new_trace_and_a_predecessor_that_had_none_are_quiet() {
    restarted(Scenario::new(), full(1), context(2, 1)).expect_quiet();
    restarted(Scenario::new(), context(1, 1), context(1, 1)).expect_quiet();
}

#[test]
fn a_sibling_another_program_and_another_parents_child_are_quiet() {
    let scenario = Scenario::new();
    let (supervisor, tools) = (scenario.process("supervisor"), scenario.process("tools"));
    let first = supervisor.spawn("job", full(1));
    first.http(&tools).call(tool(full(2)));
    let sibling = supervisor.spawn("job", context(1, 1));
    first.exit();
    let others = [supervisor.spawn("report", context(1, 1)), tools.spawn("job", context(1, 1))];
    others.iter().chain([&sibling]).for_each(|process| process.http(&tools).call(tool(context(1, 3))));
    scenario.finish().expect_quiet();
}

#[test]
fn a_recycled_pool_worker_is_quiet() {
    for recycle in [Process::fork, |master: &Process| master.spawn("worker", None)] {
        let scenario = Scenario::new();
        let [master, client, tools] = ["master", "client", "tools"].map(|name| scenario.process(name));
        for (inbound, outbound) in [(full(1), full(2)), (context(1, 3), context(1, 4))] {
            let worker = recycle(&master);
            let request = client.http(&worker).send(Ask::tool("plan").meta(inbound));
            worker.http(&tools).call(tool(outbound));
            request.done();
            worker.exit();
        }
        scenario.finish().expect_quiet();
    }
}

#[test]
fn a_launcher_that_was_itself_called_without_the_tracestate_is_quiet() {
    let scenario = Scenario::new();
    let [launcher, tools] = ["launcher", "tools"].map(|name| scenario.process(name));
    for [inbound, given, call] in [[1, 2, 3].map(full), [4, 5, 6].map(|span| context(1, span))] {
        let request = scenario.unobserved("client").http(&launcher).send(Ask::tool("run").meta(inbound));
        run(&launcher, &tools, Some(given), call);
        request.done();
    }
    scenario.finish().expect_quiet();
}
