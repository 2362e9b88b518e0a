//! The official SDKs' traffic is decoded exactly, in each of MCP's forms.

use correlator_tests::{Sdk, node, observe, plain};

use crate::workloads::{agent, observe_agent};

#[test]
#[ignore = "needs root: cargo xtask test"]
fn stateless_http() {
    let report = observe_agent(Sdk::New, "--transport http --header");
    report.every_call_has("transport", "http").every_call_has("carrier", "meta").is_quiet();
    assert!(report.calls.iter().all(|call| call["header_traceparent"].is_string()), "{}", report.json);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn http_session_over_many_connections() {
    let report = observe_agent(Sdk::New, "--transport http --legacy");
    report.every_call_has("transport", "http").is_quiet();
    report.every_call_has("session", report.calls[0]["session"].as_str().expect("a session"));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn http_with_sse_of_2024() {
    observe_agent(Sdk::Old, "--transport sse --meta").every_call_has("transport", "sse").is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn every_request_is_redirected() {
    for options in ["--transport mounted --legacy", "--transport mounted --header"] {
        observe_agent(Sdk::New, options).is_quiet();
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn resumed_stream_delivers_a_request_again() {
    observe(node("resumed.mjs"))
        .has_calls(&[("initialize", 1), ("tools/call", 1), ("roots/list", 1)])
        .every_call_has("outcome", "ok")
        .has_findings(&[]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn uvloop() {
    observe_agent(Sdk::New, "--uvloop").every_call_has("transport", "stdio").is_quiet();
    observe_agent(Sdk::New, "--uvloop --transport http").every_call_has("transport", "http").is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn requests_from_the_server() {
    for transport in ["stdio", "http"] {
        observe(agent(Sdk::New, "--legacy --tool confirm --transport").arg(transport))
            .has_calls(&[("initialize", 1), ("tools/list", 1), ("tools/call", 4), ("elicitation/create", 4)])
            .has_calls_by("direction", &[("to_server", 6), ("to_client", 4)])
            .every_call_has("outcome", "ok")
            .is_quiet();
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn cancelled_and_failed_calls() {
    observe(node("outcomes.mjs"))
        .has_calls(&[("initialize", 1), ("tools/call", 3)])
        .has_calls_by("outcome", &[("ok", 2), ("cancelled", 1), ("error", 1)])
        .is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn client_without_instrumentation_gets_one_notice() {
    let report = observe_agent(Sdk::Old, "");
    report.has_findings(&[]).has_notices(&[("no_context", 4)]);
    assert_eq!(report.summary["calls_with_context"], 0);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn traceparent_among_the_arguments_is_no_context() {
    let report = observe(plain("client.py pipe bare bare"));
    report.has_calls(&[("tools/call", 2)]).has_calls_by("traceparent", &[]);
    report.has_findings(&[]).has_notices(&[("no_context", 2)]);
}
