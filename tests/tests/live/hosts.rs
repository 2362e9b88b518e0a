//! The SDKs' calls count once behind real address translation, and in the recordings of two observers.

use std::fs;
use std::path::Path;

use correlator_tests::{
    Certificates, Cgroup, Network, Observer, Program, Report, Sdk, correlator, python, shell,
};
use serde_json::Value;
use tempfile::TempDir;

const SKEW: u64 = 754_000_000_000;

/// Runs a server and its client in two namespaces, under one observer and, apart, under one for each.
/// Gives what the one observer found, and the replay of the two recordings with the server's clock ahead.
fn observe(name: &str, server: Program, client: impl Fn(&str) -> Program) -> [Report; 2] {
    let (network, directory, both) = (Network::make(), TempDir::new().unwrap(), Cgroup::create(name));
    let groups = ["client", "server"].map(|end| both.create_child(end));
    let files = ["client", "server"].map(|end| directory.path().join(end));
    let whole = Observer::watch(correlator("watch --cgroup").arg(both.path()));
    let observers = [0, 1].map(|end| {
        Observer::watch(correlator("watch --cgroup").arg(groups[end].path()).arg("--record").arg(&files[end]))
    });

    let server = groups[1].containing(network.at_server(server)).start();
    groups[0].containing(network.at_client(client(&network.publish(&server.read_line())))).run().has_code(0);
    server.finish().has_code(0);
    observers.into_iter().for_each(|observer| drop(observer.interrupt()));

    skew(&files[1]);
    // One of them comes through a pipe, as from `zcat`.
    let replay = correlator("replay --json -").arg(&files[0]).arg("/dev/stdin");
    let exit = shell(r#"file=$1; shift; cat "$file" | "$@""#).arg(&files[1]).followed_by(replay).run();
    let told =
        exit.has_code(0).stderr.split_once("the clock of /dev/stdin").and_then(|(_, rest)| {
            rest.split_once(" is ")?.1.split_once(" s ahead of")?.0.parse::<f64>().ok()
        });
    assert!(told.is_some_and(|seconds| (seconds - SKEW as f64 / 1e9).abs() < 0.5), "{}", exit.stderr);
    let reports = [whole.interrupt(), Report::parse(exit.stdout.join("\n"), exit)];
    for report in &reports {
        let lone =
            report.calls.iter().find(|call| !(call["client_pid"].is_u64() && call["server_pid"].is_u64()));
        report.every_call_has("outcome", "ok").check("a call with one end", lone, None);
    }
    reports
}

fn skew(recording: &Path) {
    let shifted = |text: &str| {
        let mut line: Value = serde_json::from_str(text).unwrap();
        for field in ["/time", "/seen/began"] {
            line.pointer_mut(field)
                .into_iter()
                .for_each(|time| *time = (time.as_u64().unwrap() + SKEW).into());
        }
        format!("{line}\n")
    };
    let lines: String = fs::read_to_string(recording).unwrap().lines().map(shifted).collect();
    fs::write(recording, lines).unwrap();
}

/// The client's two jobs are faulty when they keep the start-up span, and correct in their own traces.
fn assert_mcp_is_joined(name: &str, server: &Program, client: impl Fn(&str, &str) -> Program, asks: usize) {
    for jobs in ["startup-span", "own-trace"] {
        for report in observe(name, server.clone(), |url| client(jobs, url)) {
            let calls =
                [("initialize", 1), ("tools/list", 1), ("tools/call", 4), ("elicitation/create", asks)];
            report.has_calls(&calls[..3 + usize::from(asks > 0)]);
            report.every_call_has("session", report.calls[0]["session"].clone());
            match jobs {
                "own-trace" => report.is_quiet(),
                _ => report.has_only("session_scoped_context", "suspected", 4),
            };
        }
    }
}

fn agent(options: &str) -> impl Fn(&str, &str) -> Program {
    move |jobs, url| {
        python(Sdk::New, &format!("sdk/agent.py --legacy --pass-through {options} --jobs {jobs} --url {url}"))
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn mcp_over_https() {
    let certificates = Certificates::make();
    let server = python(Sdk::New, "sdk/https_server.py").arg(certificates.path());
    let client = agent("--transport http --tool confirm");
    assert_mcp_is_joined("nat-https", &server, |jobs, url| certificates.given_to(client(jobs, url)), 4);
}

#[test]
#[ignore = "needs root: cargo xtask release-check"]
fn matrix_mcp_over_http2_and_sse() {
    for transport in ["http2", "sse"] {
        let server = python(Sdk::New, "sdk/tool_server.py").arg(transport);
        assert_mcp_is_joined("nat-others", &server, agent(&format!("--transport {transport}")), 0);
    }
}

#[test]
#[ignore = "needs root: cargo xtask release-check"]
fn matrix_mcp_over_websocket() {
    let client =
        |jobs: &str, url: &str| python(Sdk::Old, &format!("sdk/websocket_agent.py {jobs} --url {url}"));
    assert_mcp_is_joined("nat-websocket", &python(Sdk::Old, "sdk/websocket_server.py"), client, 2);
}

fn assert_write_after_cancel_is_found_once(name: &str, binding: &str, worker_options: &str) {
    for (on_cancel, findings) in [("write", &[("write_after_cancel", "confirmed", 1)][..]), ("abandon", &[])]
    {
        let store = TempDir::new().unwrap();
        let worker = python(
            Sdk::New,
            &format!("sdk/a2a_worker.py --legacy {worker_options} --on-cancel {on_cancel} --store"),
        );
        let planner = |url: &str| {
            python(Sdk::New, &format!("sdk/a2a_planner.py cancel_before_write {binding} --worker {url}"))
        };
        for report in observe(name, worker.arg(store.path().join("memory.jsonl")), planner) {
            let a2a = report.calls.iter().filter(|call| call["protocol"] == "a2a");
            report.has_findings(findings).check("A2A calls", a2a.count(), 2);
        }
    }
}

#[test]
#[ignore = "needs root: cargo xtask release-check"]
fn matrix_a2a_over_grpc() {
    assert_write_after_cancel_is_found_once("nat-grpc", "--binding GRPC", "--grpc");
}

#[test]
#[ignore = "needs root: cargo xtask release-check"]
fn matrix_a2a_over_http() {
    assert_write_after_cancel_is_found_once("nat-a2a", "--streaming", "");
}
