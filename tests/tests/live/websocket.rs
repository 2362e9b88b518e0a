//! MCP and OpenAI's APIs over WebSocket, with the official SDKs.

use correlator_tests::{Certificates, Observer, Program, Report, Sdk, correlator, observe, python};

fn agent(options: &str) -> Program {
    python(Sdk::Old, &format!("sdk/websocket_agent.py {options}"))
}

/// In each job, the server asks the client something too.
#[track_caller]
fn has_all_calls(report: &Report) -> &Report {
    report.has_calls(&[("initialize", 1), ("tools/list", 1), ("tools/call", 4), ("elicitation/create", 2)]);
    report.every_call_has("transport", "websocket");
    report.every_call_has("outcome", "ok").every_call_has("session", report.calls[0]["session"].clone())
}

/// The twin's calls are in other traces than the upgrade, and that is no conflict.
#[track_caller]
fn assert_stale_context_is_found(run: impl Fn(&str) -> Report) {
    has_all_calls(&run("startup-span")).has_only("session_scoped_context", "suspected", 4);
    has_all_calls(&run("own-trace")).is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn compressed_at_both_ends() {
    assert_stale_context_is_found(|context| {
        let report = observe(agent(context));
        assert!(report.calls.iter().all(|call| call["client_pid"].is_u64() && call["server_pid"].is_u64()));
        report
    });
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn uncompressed_inside_tls() {
    let certificates = Certificates::make();
    assert_stale_context_is_found(|context| {
        let report = observe(certificates.given_to(agent(context).arg("--uncompressed")));
        report.every_call_has("tls", true);
        report
    });
}

#[test]
#[ignore = "needs root: cargo xtask release-check"]
fn matrix_compressed_by_wsproto_inside_tls() {
    let certificates = Certificates::make();
    assert_stale_context_is_found(|it| observe(certificates.given_to(agent(it).args("--library wsproto"))));
}

#[test]
#[ignore = "needs root: cargo xtask release-check"]
fn matrix_one_end_alone() {
    let server = || python(Sdk::Old, "sdk/websocket_server.py").start();
    assert_stale_context_is_found(|context| {
        let server = server();
        observe(agent(context).arg("--url").arg(server.read_line()))
    });
    assert_stale_context_is_found(|context| {
        let server = server();
        let url = server.read_line();
        let observer = Observer::watch(correlator(&format!("watch --pid {}", server.pid())));
        agent(context).arg("--url").arg(url).run().has_code(0);
        server.finish().has_code(0);
        observer.finish()
    });
}

#[test]
#[ignore = "needs root: cargo xtask release-check"]
fn matrix_calls_with_only_the_upgrades_context_are_stale_on_replay_too() {
    let directory = tempfile::TempDir::new().unwrap();
    let [recording, json] = ["run.jsonl", "replayed.jsonl"].map(|name| directory.path().join(name));
    let live = Observer::run(correlator("run --record").arg(&recording), agent("upgrade-only")).finish();
    has_all_calls(&live).has_only("session_scoped_context", "suspected", 4);
    let exit = correlator("replay --json").arg(&json).arg(&recording).run();
    let replayed = Report::parse(std::fs::read_to_string(json).unwrap(), exit);
    replayed.has_only("session_scoped_context", "suspected", 4).check("calls", &replayed.calls, &live.calls);
}

fn attach_late(agent: Program) -> Report {
    let mut target = agent.arg("--pause").start();
    assert_eq!(target.read_line(), "paused");
    let observer = Observer::watch(correlator(&format!("watch --pid {}", target.pid())));
    target.write_line("go on");
    target.finish().has_code(0);
    observer.finish_with(0)
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_late_attach_reads_frames_unless_they_repeat_what_it_missed() {
    let plain = attach_late(agent("own-trace --uncompressed"));
    plain.has_calls(&[("tools/call", 2), ("elicitation/create", 1)]).every_call_has("outcome", "ok");
    plain.is_quiet().has_full_coverage();
    let compressed = attach_late(agent("own-trace"));
    compressed.is_quiet().check("gaps", &compressed.summary["gaps"], &serde_json::json!({"websocket": 1}));
}

#[test]
#[ignore = "needs root: cargo xtask release-check"]
fn matrix_late_attach_inside_tls() {
    let certificates = Certificates::make();
    let report = attach_late(certificates.given_to(agent("own-trace --uncompressed")));
    report
        .has_calls(&[("tools/call", 2), ("elicitation/create", 1)])
        .every_call_has("outcome", "ok")
        .is_quiet();
}

#[track_caller]
fn assert_calls_have_their_causes(api: &str, compression: &str) {
    let run = |trace| {
        let report = observe(python(
            Sdk::Frameworks,
            &format!("models/over_websocket.py {api} {trace} {compression}"),
        ));
        let causes = report.calls.iter().map(|call| {
            report.check("the link", call["cause_link"].as_str(), Some("model"));
            format!("{} {}", call["id"], call["cause_trace_id"].as_str().unwrap_or_default())
        });
        report.has_calls(&[("tools/call", 4)]).check("causes", &causes.collect(), &report.exit.stdout);
        report
    };
    run("first").has_findings(&[("crossed_context", "confirmed", 3)]);
    run("own").is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn responses_give_causes() {
    assert_calls_have_their_causes("responses", "");
}

#[test]
#[ignore = "needs root: cargo xtask release-check"]
fn matrix_realtime_and_compressed_responses_give_causes() {
    assert_calls_have_their_causes("realtime", "");
    assert_calls_have_their_causes("responses", "deflate");
}
