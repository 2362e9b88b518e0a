//! The SDK programs that several rules' tests run, each with the check that its calls were all seen.

use correlator_tests::{Program, Report, Sdk, observe, python};

/// The request with which a Python client opens its session.
pub fn opener(sdk: Sdk, options: &str) -> &'static str {
    match sdk {
        Sdk::New if !options.contains("--legacy") => "server/discover",
        _ => "initialize",
    }
}

/// Python's `mcp` 1.x, whose calls stay in the start-up trace. With no pause between jobs or requests, the speed of the
/// machine would decide whether they can be told from a background job's.
pub const BLEED_WITH_PAUSES: &str = "--transport http --header --pause 2";

pub fn agent(sdk: Sdk, options: &str) -> Program {
    python(sdk, "sdk/agent.py").args(options)
}

/// Observes a Python program that opens `sessions` sessions and makes `calls` tool calls in all.
#[track_caller]
pub fn observe_calls(program: Program, opener: &str, sessions: usize, calls: usize) -> Report {
    let report = observe(program);
    report.has_calls(&[(opener, sessions), ("tools/list", sessions), ("tools/call", calls)]);
    report.every_call_has("outcome", "ok");
    report
}

/// Observes the agent's two jobs of two calls each.
#[track_caller]
pub fn observe_agent(sdk: Sdk, options: &str) -> Report {
    observe_calls(agent(sdk, options), opener(sdk, options), 1, 4)
}

/// A web service that makes one tool call for each of `requests` requests, each in a new trace.
pub fn worker(sdk: Sdk, requests: usize, options: &str) -> Program {
    python(sdk, &format!("sdk/http_driver.py --requests {requests} {options}"))
}
