//! The official A2A SDK's traffic is decoded exactly, and a worker's context is followed through its turns.

use correlator_tests::{Report, Sdk, observe, python};

use crate::workloads::opener;

/// Observes a scenario whose A2A requests are `requests`, and in which the worker makes `tool_calls`.
#[track_caller]
pub fn play(sdk: Sdk, scenario: &str, requests: &[(&str, usize)], tool_calls: usize) -> Report {
    let report = observe(python(sdk, "sdk/a2a_planner.py").args(scenario));
    let mcp = [(opener(sdk, scenario), 1), ("tools/list", 1), ("tools/call", tool_calls)];
    let a2a = requests.iter().map(|(_, count)| count).sum();
    report.has_calls(&[requests, &mcp].concat());
    report.has_calls_by("protocol", &[("a2a", a2a), ("mcp", 2 + tool_calls)]).every_call_has("outcome", "ok");
    report
}

/// A task is started, polled and cancelled, with and without streaming. All three calls name the task.
#[track_caller]
pub fn assert_binding_is_decoded(options: &str, [send, stream, get, cancel]: [&str; 4]) {
    for (flag, start) in [("", send), ("--streaming", stream)] {
        let scenario = format!("poll_and_cancel {options} {flag}");
        let report = play(Sdk::New, &scenario, &[(start, 1), (get, 1), (cancel, 1)], 1);
        let first = report.calls.iter().find(|call| call["method"] == start).unwrap();
        assert!(first["message_id"].is_string() && first["carrier"] == "header", "{first}");
        let a2a = report.calls.iter().filter(|call| call["protocol"] == "a2a");
        let task = first["task_id"].as_str().expect("the task's id, from the reply");
        report.is_quiet().check(
            "task ids",
            a2a.map(|call| call["task_id"].as_str()).collect(),
            vec![Some(task); 3],
        );
    }
}

pub const METHODS: [&str; 4] = ["SendMessage", "SendStreamingMessage", "GetTask", "CancelTask"];

#[test]
#[ignore = "needs root: cargo xtask test"]
fn json_rpc() {
    assert_binding_is_decoded("", METHODS);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn rest() {
    assert_binding_is_decoded("--binding HTTP+JSON", METHODS);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn json_rpc_of_version_0_3() {
    assert_binding_is_decoded(
        "--version 0.3",
        ["message/send", "message/stream", "tasks/get", "tasks/cancel"],
    );
}

#[test]
#[ignore = "needs root: cargo xtask release-check"]
fn matrix_rest_of_version_0_3() {
    assert_binding_is_decoded("--version 0.3 --binding HTTP+JSON", METHODS);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn push_notification_is_no_call() {
    let requests = [("SendMessage", 1), ("CreateTaskPushNotificationConfig", 1), ("CancelTask", 1)];
    play(Sdk::New, "push", &requests, 1).is_quiet();
}

/// a2a-sdk 1.1.5 runs every turn of a task in the context of the first. It also gives the second turn a new `contextId`,
/// which shows in the events of a stream.
#[track_caller]
pub fn assert_second_turn_is_stale_on_the_old_sdk(options: &str, send: &str) {
    let run = |sdk| play(sdk, &format!("two_turns --meta {options}"), &[(send, 2)], 2);
    let faults = [("task_scoped_context", "confirmed", 1), ("context_id_changed", "confirmed", 1)];
    run(Sdk::Old)
        .has_findings(if options.contains("--streaming") { &faults } else { &faults[..1] })
        .has_notices(&[]);
    run(Sdk::New).is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn bleed_of_mcp_1_inside_an_agent() {
    let run = |sdk| play(sdk, "three_tasks --transport http --header", &[("SendMessage", 3)], 3);
    run(Sdk::Old).has_only("session_scoped_context", "confirmed", 3);
    run(Sdk::New).is_quiet();
}
