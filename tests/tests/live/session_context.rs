//! `session_scoped_context`: calls that keep the context in which their session was opened.

use correlator_tests::{Sdk, node, observe};

use crate::advisories::{assert_advised, assert_not_advised};
use crate::workloads::{observe_agent, observe_calls, worker};

const RULE: &str = "session_scoped_context";

/// The agent is suspected when its calls repeat the opener's context, and quiet when each job has its own.
/// The repeat is its own doing, so no library is blamed.
#[track_caller]
fn assert_repeat_is_suspected(sdk: Sdk, options: &str) {
    let repeating = observe_agent(sdk, &format!("{options} --jobs startup-span"));
    assert_not_advised(repeating.has_only(RULE, "suspected", 4));
    observe_agent(sdk, &format!("{options} --jobs own-trace")).is_quiet();
}

#[track_caller]
fn assert_repeat_is_suspected_in_node(transport: &str) {
    let run = |jobs| {
        let report = observe(node(&format!("agent.mjs {transport} {jobs}")));
        report.has_calls(&[("initialize", 1), ("tools/call", 4)]).every_call_has("outcome", "ok");
        report.every_call_has("transport", transport);
        report
    };
    run("startup-span").has_only(RULE, "suspected", 4);
    run("own-trace").is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn repeated_opener_on_mcp_2_over_stdio() {
    assert_repeat_is_suspected(Sdk::New, "--pass-through");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn repeated_opener_on_mcp_2_over_http() {
    assert_repeat_is_suspected(Sdk::New, "--pass-through --transport http --legacy");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn repeated_opener_on_mcp_2_over_stateless_http() {
    assert_repeat_is_suspected(Sdk::New, "--pass-through --transport http");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn repeated_opener_on_mcp_1_over_stdio() {
    assert_repeat_is_suspected(Sdk::Old, "--meta");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn repeated_opener_on_mcp_1_over_http() {
    assert_repeat_is_suspected(Sdk::Old, "--meta --transport http");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn repeated_opener_on_node_over_stdio() {
    assert_repeat_is_suspected_in_node("stdio");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn repeated_opener_on_node_over_http() {
    assert_repeat_is_suspected_in_node("http");
}

/// mcp 1.30 sends every POST from a task that holds the start-up context, while `_meta` has the job's.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn bleed_of_mcp_1_is_confirmed_by_the_other_carrier() {
    let options = "--transport http --meta --header";
    let report = observe_agent(Sdk::Old, options);
    assert_advised(report.has_only(RULE, "confirmed", 4), "langchain-mcp-session-header", "mcp");
    observe_agent(Sdk::New, options).is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn one_served_request_is_only_a_suspicion() {
    let program = worker(Sdk::Old, 1, "--transport http --header");
    observe_calls(program, "initialize", 1, 1).has_only(RULE, "suspected", 1);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn one_long_job_with_fresh_parents_is_quiet() {
    observe_agent(Sdk::Old, "--transport http --header --jobs startup-trace").is_quiet();
    observe_agent(Sdk::New, "--jobs startup-trace").is_quiet();
}
