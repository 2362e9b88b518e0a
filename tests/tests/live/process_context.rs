//! `process_scoped_context`: a service that keeps the `TRACEPARENT` it was started with.

use correlator_tests::{Report, Sdk, traceparent};

use crate::workloads::{agent, observe_calls, opener, worker};

const RULE: &str = "process_scoped_context";

#[track_caller]
fn serve(sdk: Sdk, requests: usize, options: &str) -> Report {
    let program = worker(sdk, requests, options).env("TRACEPARENT", traceparent(1));
    observe_calls(program, opener(sdk, options), 1, requests)
}

#[track_caller]
fn assert_confirmed_when_pinned(sdk: Sdk, options: &str) {
    // With no pause, the speed of the machine would decide whether the calls can be told from a background job's.
    serve(sdk, 3, &format!("{options} --pinned --pause 1")).has_only(RULE, "confirmed", 3);
    serve(sdk, 3, options).is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn confirmed_on_mcp_2_over_stdio() {
    assert_confirmed_when_pinned(Sdk::New, "");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn confirmed_on_mcp_2_over_http() {
    assert_confirmed_when_pinned(Sdk::New, "--transport http");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn confirmed_on_mcp_1_over_stdio() {
    assert_confirmed_when_pinned(Sdk::Old, "--meta");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn confirmed_on_mcp_1_over_http() {
    assert_confirmed_when_pinned(Sdk::Old, "--meta --transport http");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn suspected_after_one_request() {
    serve(Sdk::New, 1, "--pinned").has_only(RULE, "suspected", 1);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn batch_job_under_its_inherited_context_is_quiet() {
    let program = agent(Sdk::Old, "--meta --jobs startup-span").env("TRACEPARENT", traceparent(1));
    observe_calls(program, "initialize", 1, 4).every_call_has("traceparent", traceparent(1)).is_quiet();
}
