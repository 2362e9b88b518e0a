//! The SDKs give the same calls and findings over HTTPS as over HTTP, whichever ends are observed.

use std::collections::BTreeSet;

use correlator_tests::{
    Certificates, Cgroup, Observer, Program, Report, Sdk, correlator, node, observe, python,
};

/// Whether the client, and the server, are observed.
type Ends = [bool; 2];
const BOTH: Ends = [true, true];
const CLIENT: Ends = [true, false];
const SERVER: Ends = [false, true];

/// Starts a server, and then a client that takes its URL, with the chosen ends inside a watched group.
fn observe_ends(name: &str, ends: Ends, server: Program, client: impl Fn(&str) -> Program) -> Report {
    let cgroup = Cgroup::create(name);
    let observer = Observer::watch(correlator("watch --cgroup").arg(cgroup.path()));
    let place = |program, is_observed| if is_observed { cgroup.containing(program) } else { program };
    let server = place(server, ends[1]).start();
    place(client(&server.read_line()), ends[0]).run().has_code(0);
    server.finish().has_code(0);
    observer.interrupt()
}

/// What the calls have in common with those of another run.
fn outline(report: &Report) -> Vec<String> {
    let describe = |call: &serde_json::Value| {
        let same = ["method", "tool", "id", "transport", "outcome", "carrier", "suspect"].map(|it| &call[it]);
        let present = ["client_pid", "server_pid", "session"].map(|field| !call[field].is_null());
        format!("{same:?} {present:?}")
    };
    let mut calls: Vec<_> = report.calls.iter().map(describe).collect();
    calls.sort();
    calls
}

/// The client's two jobs are faulty when they keep the start-up span, and correct in their own traces.
fn assert_https_is_like_http(
    name: &str,
    observed: &[Ends],
    calls: usize,
    server: Program,
    client: impl Fn(&str, &str) -> Program,
) {
    let certificates = Certificates::make();
    let run = |ends, server, jobs| {
        let report = observe_ends(name, ends, server, |url| certificates.given_to(client(url, jobs)));
        report.check("calls", report.calls.len(), calls);
        report.check("gaps", &report.summary["gaps"], &serde_json::json!({}));
        report
    };
    let secure = server.clone().arg(certificates.path());
    for &ends in observed {
        let [clear, encrypted] = [&server, &secure].map(|server| run(ends, server.clone(), "startup-span"));
        clear.every_call_has("tls", false).has_only("session_scoped_context", "suspected", 4);
        encrypted.every_call_has("tls", true).has_only("session_scoped_context", "suspected", 4);
        encrypted.check("the calls", outline(&encrypted), outline(&clear));
        let seen = |field| encrypted.calls.iter().map(|call| !call[field].is_null()).collect::<BTreeSet<_>>();
        encrypted.check("the ends", ["client_pid", "server_pid"].map(seen), ends.map(|end| [end].into()));
    }
    run(BOTH, secure, "own-trace").every_call_has("tls", true).is_quiet();
}

fn assert_python_sdk(name: &str, observed: &[Ends], event_loop: &str) {
    let server = python(Sdk::New, "sdk/https_server.py").args(event_loop);
    assert_https_is_like_http(name, observed, 6, server, |url, jobs| {
        let options = format!("--transport http --legacy --pass-through --url {url} --jobs {jobs}");
        python(Sdk::New, "sdk/agent.py").args(&options).args(event_loop)
    });
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn python_sdk_on_asyncio() {
    assert_python_sdk("https-asyncio", &[BOTH], "");
}

#[test]
#[ignore = "needs root: cargo xtask release-check"]
fn matrix_python_sdk_on_asyncio_seen_at_one_end() {
    assert_python_sdk("https-one-end", &[CLIENT, SERVER], "");
}

#[test]
#[ignore = "needs root: cargo xtask release-check"]
fn matrix_python_sdk_on_uvloop() {
    assert_python_sdk("https-uvloop", &[BOTH, CLIENT, SERVER], "--uvloop");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn node_sdk() {
    let client = |url: &str, jobs: &str| node(&format!("agent.mjs {url} {jobs}"));
    assert_https_is_like_http("https-node", &[BOTH, CLIENT, SERVER], 5, node("http_server.mjs"), client);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn http2() {
    let (certificates, program) = (Certificates::make(), node("http2_late.mjs"));
    let [clear, encrypted] = [program.clone(), certificates.given_to(program)].map(observe);
    encrypted.has_calls(&[("tools/call", 3)]).every_call_has("tls", true).is_quiet();
    encrypted.check("the calls", outline(&encrypted), outline(&clear));
    encrypted.check("gaps", &encrypted.summary["gaps"], &serde_json::json!({}));
    assert!(encrypted.calls.iter().all(|call| call["header_traceparent"] == call["traceparent"]));
}
