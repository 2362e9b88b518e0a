//! grpcio, which has its own BoringSSL, and the A2A SDK on top of it.

use correlator_tests::{Certificates, Runtime, Sdk, observe, python};
use serde_json::json;

use super::scene::{Attach, End, Scene};

#[track_caller]
pub fn assert_read(grpcio: Runtime, end: End, attach: Attach) {
    let scene = Scene::new(end, grpcio.clone(), grpcio);
    if attach == Attach::Connected {
        return assert_older_channel_is_read(&scene);
    }
    let report = scene.play(attach, "malformed loop 4 large parallel");
    report.check("gaps", &report.summary["gaps"], &json!({}));
    report.has_calls(&[("SendMessage", 1 + 4 + 1 + 64)]).has_only("invalid_context", "confirmed", 1);
    report.every_call_has("transport", "grpc").every_call_has("outcome", "ok");
    let with_context = report.calls.iter().filter(|call| call["trace_id"].is_string());
    report.check("calls with a context", with_context.count(), 4 + 1 + 64);
}

/// A read that was already waiting for the first call after the attach may pass unseen.
#[track_caller]
fn assert_older_channel_is_read(scene: &Scene) {
    let report = scene.play(Attach::Connected, "loop 4 large");
    let is_whole = |call: &&serde_json::Value| call["method"] == "SendMessage" && call["outcome"] == "ok";
    report.check("the five later calls", report.calls.iter().filter(is_whole).count() >= 5, true);
    report.check("no call is counted twice", report.calls.len() <= 6, true);
    let gaps = json!({"tls_before_attach": 1, "http2_header_table": 1});
    report.is_quiet().check("gaps", &report.summary["gaps"], &gaps);
}

/// a2a-sdk 1.1.5 runs every turn of a task in the context of the first.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn second_turn_in_the_first_turns_trace() {
    let certificates = Certificates::make();
    let run = |sdk| {
        let planner = python(sdk, "sdk/a2a_planner.py two_turns --meta --binding GRPC");
        let report = observe(certificates.given_to(planner));
        let over_grpc = report.calls.iter().filter(|call| call["transport"] == "grpc");
        let is_whole = |call: &serde_json::Value| {
            call["tls"] == true && call["client_pid"].is_u64() && call["server_pid"].is_u64()
        };
        report.check("encrypted calls with both ends", over_grpc.map(is_whole).collect(), vec![true; 2]);
        report
    };
    run(Sdk::Old).has_only("task_scoped_context", "confirmed", 1);
    run(Sdk::New).is_quiet();
}
