//! Go programs that others built: traefik as a proxy that ends TLS, and grpcurl.

use std::fs;
use std::net::TcpListener;

use correlator_tests::{
    Certificates, Observer, Program, Report, Runtime, correlator, in_checkout, installed, observe, shell,
    traceparent, watch,
};
use serde_json::json;

/// traefik, which ends when standard input closes, and the URL at which it will serve.
fn traefik(certificates: &Certificates, backend: &str) -> (Program, String) {
    let file = |name| certificates.path().join(name);
    let routes = json!({
        "http": {
            "routers": {
                "mcp": {"rule": "Path(`/mcp`)", "service": "mcp", "tls": {}},
                "ping": {"rule": "Path(`/ping`)", "service": "ping@internal", "tls": {}},
            },
            "services": {"mcp": {"loadBalancer": {"servers": [{"url": backend}]}}},
            "middlewares": {"any-version": {"headers": {"customRequestHeaders": {"x-version": ""}}}},
        },
        "tls": {"stores": {"default": {
            "defaultCertificate": {"certFile": file("server.pem"), "keyFile": file("server.key")},
        }}},
    });
    fs::write(file("routes.yml"), routes.to_string()).unwrap();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let program = Program::new(installed("go-tools/bin/traefik"))
        .args("--global.checkNewVersion=false --global.sendAnonymousUsage=false --ping.manualRouting=true")
        .arg(format!("--entryPoints.web.address={address}"))
        .arg("--entryPoints.web.http.middlewares=any-version@file")
        .arg(format!("--providers.file.filename={}", file("routes.yml").display()));
    let until_input_closes = shell(r#""$@" >&2 & cat; kill $! && wait $!"#).followed_by(program);
    (certificates.given_to(until_input_closes), format!("https://{address}"))
}

fn wait_until_it_serves(certificates: &Certificates, url: &str) {
    let curl = Program::new("curl").args("--fail --retry 100 --retry-delay 1 --retry-all-errors --cacert");
    curl.arg(certificates.path().join("authority.pem")).arg(format!("{url}/ping")).run().has_code(0);
}

/// Only the proxy is observed. It speaks TLS on both sides, so each call is seen coming in and going out.
fn observe_traefik(is_late: bool, steps: &str) -> Report {
    let (certificates, node) = (Certificates::make(), Runtime::node());
    let backend = certificates.given_to(node.server()).start();
    let (proxy, url) = traefik(&certificates, backend.read_line().trim_end_matches("/mcp"));
    let (observer, watched) = if is_late {
        let proxy = proxy.start();
        wait_until_it_serves(&certificates, &url);
        (Observer::watch(watch([&proxy])), Some(proxy))
    } else {
        let observer = Observer::run(correlator("run"), proxy);
        wait_until_it_serves(&certificates, &url);
        (observer, None)
    };
    for version in Runtime::BOTH {
        certificates.given_to(node.client(&format!("{url}/mcp"))).arg(version).args(steps).run().has_code(0);
    }
    let Some(proxy) = watched else { return observer.finish_with(0) };
    proxy.finish().has_code(0);
    observer.interrupt_with_gaps()
}

#[track_caller]
fn assert_traefik_is_read(is_late: bool) {
    let twin = observe_traefik(is_late, "fresh large parallel");
    twin.has_calls(&[("initialize", 4), ("tools/call", 4 * (4 + 1 + 64))]).is_quiet();
    let faulty = observe_traefik(is_late, "stale");
    faulty.has_calls(&[("initialize", 4), ("tools/call", 16)]);
    faulty.has_findings(&[("session_scoped_context", "suspected", 4); 2]).has_notices(&[]);
    for report in [twin, faulty] {
        report.every_call_has("tls", true).every_call_has("outcome", "ok");
        for field in ["client_program", "server_program"] {
            report.has_calls_by(field, &[("traefik", report.calls.len() / 2)]);
        }
        report.check("gaps", &report.summary["gaps"], &json!({}));
    }
}

#[test]
#[ignore = "needs root: cargo xtask release-check"]
fn matrix_traefik_under_run() {
    assert_traefik_is_read(false);
}

#[test]
#[ignore = "needs root: cargo xtask release-check"]
fn matrix_traefik_after_a_late_attach() {
    assert_traefik_is_read(true);
}

#[test]
#[ignore = "needs root: cargo xtask release-check"]
fn matrix_grpcurl() {
    let certificates = Certificates::make();
    let server = certificates.given_to(Runtime::grpcio().server()).start();
    let url = server.read_line();
    let run = |traceparent: &str| {
        let message = json!({"message": {"message_id": "1", "role": 1, "parts": [{"text": "hello"}]}});
        let grpcurl = Program::new(installed("go-tools/bin/grpcurl"))
            .args("-proto send_message.proto -import-path")
            .arg(in_checkout("tests/programs/runtimes"))
            .args(&format!("-H traceparent:{traceparent} -d {message}"))
            .arg(url.trim_start_matches("https://"))
            .arg("lf.a2a.v1.A2AService/SendMessage");
        let report = observe(certificates.given_to(grpcurl));
        report.has_calls(&[("SendMessage", 1)]).every_call_has("tls", true).every_call_has("outcome", "ok");
        report
    };
    let valid = traceparent(1);
    run(&valid[..valid.len() - 1]).has_only("invalid_context", "confirmed", 1);
    run(&valid).every_call_has("traceparent", valid.as_str()).is_quiet();
}
