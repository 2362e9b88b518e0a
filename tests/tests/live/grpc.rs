//! The official A2A SDK over gRPC gives the calls and findings that it gives over HTTP.

use correlator_tests::{Collector, Sdk, observe, python};

use crate::a2a::{METHODS, assert_binding_is_decoded, assert_second_turn_is_stale_on_the_old_sdk, play};

#[test]
#[ignore = "needs root: cargo xtask test"]
fn version_1_0() {
    assert_binding_is_decoded("--binding GRPC", METHODS);
}

#[test]
#[ignore = "needs root: cargo xtask release-check"]
fn matrix_version_0_3() {
    assert_binding_is_decoded("--binding GRPC --version 0.3", METHODS);
}

#[test]
#[ignore = "needs root: cargo xtask release-check"]
fn matrix_compressed_messages() {
    assert_binding_is_decoded("--binding GRPC --compressed", METHODS);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn call_is_recorded_once_with_both_of_its_ends() {
    let requests = [("SendMessage", 1), ("CreateTaskPushNotificationConfig", 1), ("CancelTask", 1)];
    let report = play(Sdk::New, "push --binding GRPC", &requests, 1);
    report.is_quiet().has_calls_by("transport", &[("grpc", 3), ("stdio", 3)]);
    assert!(report.calls.iter().all(|call| call["client_pid"].is_u64() && call["server_pid"].is_u64()));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn second_turn_in_the_first_turns_trace() {
    assert_second_turn_is_stale_on_the_old_sdk("--binding GRPC", "SendMessage");
    assert_second_turn_is_stale_on_the_old_sdk("--binding GRPC --streaming", "SendStreamingMessage");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn exported_spans_are_judged() {
    let collector = Collector::start("grpc");
    let run =
        |options| observe(python(Sdk::New, &format!("sdk/grpc_exporter.py {} {options}", collector.url)));
    for options in ["none unnamed", "gzip unnamed"] {
        run(options).has_calls(&[]).has_findings(&[]).has_notices(&[("call_identity_missing", 2)]);
    }
    run("gzip named").is_quiet();
}
