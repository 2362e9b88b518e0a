//! Every kind of stream and system call gives the same calls, whole and once each.

use std::net::TcpListener;

use correlator_tests::{Observer, Report, correlator, observe, plain, traceparent};
use serde_json::{Value, json};

const STEPS: &str = "initialize call call call";

/// The four requests of `STEPS` were each seen once, with the right id, context and reply.
#[track_caller]
fn assert_exact_calls(report: &Report) {
    report.has_calls(&[("initialize", 1), ("tools/call", 3)]).has_calls_by("tool", &[("echo", 3)]).is_quiet();
    report
        .every_call_has("outcome", "ok")
        .every_call_has("carrier", "meta")
        .every_call_has("protocol", "mcp");
    let mut seen: Vec<_> = report.calls.iter().map(|call| json!([call["id"], call["traceparent"]])).collect();
    seen.sort_by_key(|pair| pair[0].as_u64());
    report.check("contexts", seen, (1..=4).map(|id| json!([id, traceparent(id)])).collect());
}

#[track_caller]
pub fn exchange(channel: &str, options: &str) -> Report {
    let report = observe(plain(&format!("client.py {channel} {STEPS} {options}")));
    assert_exact_calls(&report);
    for call in &report.calls {
        let (client, server) = (&call["client_pid"], &call["server_pid"]);
        assert!(client.is_u64() && server.is_u64() && client != server, "both ends saw {call}");
    }
    report
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn pipes() {
    exchange("pipe", "").every_call_has("transport", "stdio").every_call_has("direction", "to_server");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn unix_socket() {
    exchange("unix", "").every_call_has("transport", "stdio");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn tcp_over_ipv4() {
    exchange("tcp4", "");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn tcp_over_ipv6() {
    TcpListener::bind("[::1]:0").expect("this test needs the IPv6 loopback address, ::1");
    exchange("tcp6", "");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn writev_with_1024_segments() {
    exchange("pipe", "--style vectored --size 100000");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn sendmsg_and_recvmsg() {
    exchange("unix", "--style messages --size 100000");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn peeked_bytes_count_once() {
    exchange("tcp4", "--style peeking");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn partial_writes() {
    exchange("pipe", "--style partial --size 1048576");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn message_of_16_mib_with_its_context_last() {
    let report = observe(plain("client.py pipe initialize call --size 16777216"));
    report.has_calls(&[("initialize", 1), ("tools/call", 1)]).every_call_has("outcome", "ok").is_quiet();
    report.has_calls_by("traceparent", &[(&traceparent(1), 1), (&traceparent(2), 1)]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn gzipped_and_chunked_replies() {
    exchange("http", "").every_call_has("transport", "http");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn batches() {
    for channel in ["pipe", "http"] {
        assert_exact_calls(&observe(plain(&format!("client.py {channel} initialize batch call"))));
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn only_the_client_observed() {
    let server = plain("http_server.py").start();
    let report = observe(plain(&format!("client.py {} {STEPS}", server.read_line())));
    assert_exact_calls(&report);
    report.every_call_has("server_pid", Value::Null);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn only_the_server_observed() {
    let server = plain("http_server.py").start();
    let (url, pid) = (server.read_line(), server.pid());
    let observer = Observer::watch(correlator(&format!("watch --pid {pid}")));
    plain(&format!("client.py {url} {STEPS}")).run().has_code(0);
    server.finish().has_code(0);
    let report = observer.finish();
    assert_exact_calls(&report);
    report.every_call_has("server_pid", pid).every_call_has("client_pid", Value::Null);
}
