//! Ways to use a TLS library that the probes could get wrong.

use std::os::unix::fs::MetadataExt;

use correlator_tests::{
    Certificates, Observer, Program, Report, Runtime, bun, correlator, in_checkout, installed, shell,
    traceparent,
};
use serde_json::json;

fn go() -> Program {
    Program::new(installed("programs/go-1.26-stripped"))
}

/// Runs a client that takes the URLs of a server and of an HTTPS proxy. Nothing may go unread.
#[track_caller]
fn observe_client(calls: usize, client: impl FnOnce(&str, &str) -> Program) -> (Report, String) {
    let certificates = Certificates::make();
    let [server, proxy] =
        [Runtime::node().server(), go().arg("proxy")].map(|it| certificates.given_to(it).start());
    let url = server.read_line();
    let report =
        Observer::run(correlator("run --calls"), certificates.given_to(client(&url, &proxy.read_line())))
            .finish();
    report.has_calls(&[("tools/call", calls)]).every_call_has("outcome", "ok").is_quiet();
    (report, url)
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn go_is_tied_to_its_own_socket_whatever_else_a_wrapper_holds() {
    let (report, url) = observe_client(1, |url, _| go().args(&format!("unusual {url} wrapped")));
    let address = url.trim_start_matches("https://").trim_end_matches("/mcp");
    report.check(address, report.exit.stderr.contains(address), true);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn go_is_read_when_its_stack_moves_at_the_end_of_a_read() {
    observe_client(1, |url, _| go().args(&format!("unusual {url} moved")));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn go_is_read_when_it_writes_from_pages_that_it_has_not_touched() {
    observe_client(1, |url, _| go().args(&format!("unusual {url} untouched")));
}

fn call() -> String {
    let meta = json!({"traceparent": traceparent(1)});
    let params = json!({"name": "echo", "arguments": {"message": "hello"}, "_meta": meta});
    json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).to_string()
}

/// Its inner `SSL_write` calls the outer one.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn openssl_is_read_inside_the_tls_to_a_proxy() {
    observe_client(1, |url, proxy| {
        let script = r#"exec curl --http1.1 --cacert "$SSL_CERT_FILE" --proxy-cacert "$SSL_CERT_FILE" "$@""#;
        let curl = shell(script).args(&format!("--fail --noproxy none --proxy {proxy} {url}"));
        curl.args("-H content-type:application/json -H x-version:http1 -d").arg(call())
    });
}

/// Each connection's `SSL` takes the address of the one before.
#[track_caller]
fn assert_bun_is_read_through_a_proxy(release: &str) {
    observe_client(5, |url, proxy| {
        let headers = r#"{"content-type": "application/json", "x-version": "http1"}"#;
        let script = format!(
            "for (let id = 1; id <= 5; id++) {{
                const body = JSON.stringify({{...{}, id}});
                const options = {{method: 'POST', headers: {headers}, body, proxy: '{proxy}', keepalive: false}};
                await (await fetch('{url}', options)).json();
            }}",
            call()
        );
        bun(release).arg("--eval").arg(script)
    });
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn bun_is_read_inside_the_tls_to_a_proxy() {
    assert_bun_is_read_through_a_proxy("1.5");
}

#[test]
#[ignore = "needs root: cargo xtask release-check"]
fn matrix_older_bun_is_read_inside_the_tls_to_a_proxy() {
    assert_bun_is_read_through_a_proxy("1.3");
}

/// `JAVA_TOOL_OPTIONS` reaches every JVM below the command.
#[test]
#[ignore = "needs root: cargo xtask release-check"]
fn matrix_java_8_runs_on_without_the_agent() {
    let agent = format!("-javaagent:{}", in_checkout("target/java/correlator-agent.jar").display());
    let exit = Program::new(installed("java-8/bin/java")).arg(agent).arg("-version").run();
    assert!(exit.has_code(0).stderr.contains("needs Java 11 or later"), "{}", exit.stderr);
}

/// The command line does not name the file, so each process that runs it asks for the search.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_large_file_is_searched_once_however_many_processes_run_it() {
    let path = installed("bun-1.5/bin/bun");
    let script = r#"run() { "$RUNTIME" --eval "await Bun.sleep(1000)"; }; run & run & run; wait; run"#;
    let observer = correlator("run").env("CORRELATOR_LOG", "correlator=debug");
    let exit = observer.wrapping(shell(script).env("RUNTIME", &path).env("DO_NOT_TRACK", "1")).run();
    let search = format!("the search of inode {} ", path.metadata().unwrap().ino());
    assert_eq!(exit.has_code(0).stderr.matches(&search).count(), 1, "{}", exit.stderr);
}
