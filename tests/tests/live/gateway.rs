//! `context_dropped`: an MCP gateway passes calls on without their context.

use correlator_tests::{Report, Sdk};

use crate::workloads::{agent, observe_calls};

/// Each of the agent's four calls is seen on both sides of the gateway.
#[track_caller]
fn through_gateway(context: &str) -> Report {
    observe_calls(agent(Sdk::Old, "--meta --gateway").arg(context), "initialize", 2, 8)
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn gateway_that_drops_the_context() {
    through_gateway("dropped").has_only("context_dropped", "confirmed", 4);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn gateway_that_copies_the_context_is_quiet() {
    through_gateway("copied").is_quiet();
}
