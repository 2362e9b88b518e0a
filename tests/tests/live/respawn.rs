//! `tracestate_lost_on_respawn`: a restarted worker stays in its trace, without the `tracestate`.

use correlator_tests::{Program, Report, Sdk, observe, plain, python};
use serde_json::json;

use crate::workloads::{agent, observe_calls, opener};

const RULE: &str = "tracestate_lost_on_respawn";
const KEPT: &str = "--second vendor=a,tenant=b";
const LOST: &str = "";

fn supervised(options: &str, worker: Program) -> Program {
    plain("supervisor.py --first vendor=a,tenant=b").args(options).wrapping(worker)
}

/// Observes two lives of an agent that makes four calls in each.
#[track_caller]
fn respawn(sdk: Sdk, options: &str) -> Report {
    observe_calls(supervised(options, agent(sdk, "--meta --jobs startup-trace")), opener(sdk, ""), 2, 8)
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn confirmed_by_the_environment() {
    respawn(Sdk::New, LOST).has_only(RULE, "confirmed", 4);
    respawn(Sdk::New, KEPT).every_call_has("tracestate", "vendor=a,tenant=b").is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn confirmed_by_the_environment_of_a_process_that_lives_10_ms() {
    let run = |options| observe(supervised(options, Program::new("sleep").arg("0.01")));
    let report = run(LOST);
    let verdicts = report.findings.iter().map(|found| json!([found["rule"], found["level"]])).collect();
    report.has_calls(&[]).check("findings", verdicts, vec![json!([RULE, "confirmed"])]);
    run(KEPT).is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn confirmed_by_the_operations() {
    respawn(Sdk::Old, &format!("--privately {LOST}")).has_only(RULE, "confirmed", 4);
    respawn(Sdk::Old, &format!("--privately {KEPT}")).is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn suspected_when_only_some_members_are_gone() {
    respawn(Sdk::New, "--second vendor=a").has_only(RULE, "suspected", 4);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn launcher_that_loses_it_for_its_server_and_its_calls_gets_one_finding() {
    let report = observe(python(Sdk::New, "sdk/relauncher.py lose"));
    report.has_only(RULE, "confirmed", 1);
    report.check("who is blamed", &report.findings[0]["pid"], &report.calls[0]["client_pid"]);
    observe(python(Sdk::New, "sdk/relauncher.py keep")).is_quiet();
}
