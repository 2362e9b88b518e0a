//! `ghost_call`: a call under the opener of a session that has ended.

use correlator_tests::{Report, Sdk, observe, plain, python};
use tempfile::TempDir;

use crate::workloads::observe_calls;

#[track_caller]
fn reconnect(last_call: &str) -> Report {
    let directory = TempDir::new().unwrap();
    let program = python(Sdk::New, "sdk/reconnecting_agent.py").arg(directory.path().join("memory.jsonl"));
    observe_calls(program.arg(last_call), "initialize", 2, 2)
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn call_under_a_closed_session() {
    reconnect("under-closed-session").has_only("ghost_call", "confirmed", 1);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn trace_that_outlives_a_session_is_quiet() {
    reconnect("under-new-span").is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn declared_resumption_is_quiet() {
    reconnect("with-resume-nonce").is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn calls_on_a_session_that_a_restarted_server_refuses_without_404() {
    for refusal in ["400", "error"] {
        observe(plain(&format!("forgotten_session.py {refusal} keep"))).has_only(
            "ghost_call",
            "suspected",
            2,
        );
        observe(plain(&format!("forgotten_session.py {refusal} renew"))).is_quiet();
    }
}
