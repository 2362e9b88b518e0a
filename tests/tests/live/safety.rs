//! Failing outputs, a killed correlator, and text that must not get out or be obeyed.

use std::{fs, io::BufRead, net::TcpListener, process::Stdio};

use correlator_tests::{Collector, Observer, Program, correlator, plain, sequence};
use nix::sys::signal::Signal;

use crate::loss::{obedient, order};

fn faulty() -> Program {
    plain("client.py pipe initialize stale")
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_full_disk_is_said_and_fails_the_run_while_capture_goes_on() {
    let exit = correlator("run --json /dev/full").wrapping(faulty()).run();
    for expected in [
        "suspected[session_scoped_context]",
        "2 calls seen",
        "/dev/full lacks up to 6 records: No space left",
    ] {
        assert!(exit.has_code(125).stderr.contains(expected), "no `{expected}` in:\n{}", exit.stderr);
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_closed_pipe_is_said_while_capture_goes_on() {
    let mut target = obedient();
    let mut command = correlator(&format!("watch --json - --pid {}", target.pid())).command();
    let mut observer = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    std::io::BufReader::new(observer.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    order(&mut target, "calls 5 0");
    target.finish().has_code(0);
    let output = observer.wait_with_output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(125), "{stderr}");
    assert!(
        stderr.contains("5 calls seen") && stderr.contains("lacks up to 6 records: Broken pipe"),
        "{stderr}"
    );
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_collector_that_is_down_or_silent_costs_only_its_own_records() {
    let bind = || TcpListener::bind("127.0.0.1:0").unwrap();
    let (down, silent) = (bind().local_addr().unwrap(), bind());
    for address in [down, silent.local_addr().unwrap()] {
        let command = correlator(&format!("run --otlp-endpoint http://{address}"))
            .env("OTEL_EXPORTER_OTLP_TIMEOUT", "0.5");
        let report = Observer::run(command, faulty()).finish();
        report.has_only("session_scoped_context", "suspected", 1);
        report.check(
            "the loss is said",
            report.exit.stderr.contains("2 log records and 1 spans were not exported"),
            true,
        );
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn after_sigkill_no_probe_stays_and_the_command_lives_on() {
    let mut observer = correlator("run").wrapping(plain("obedient.py")).start();
    assert_eq!(observer.read_line(), "ready");
    let infos = fs::read_dir(format!("/proc/{}/fdinfo", observer.keeper())).unwrap();
    let infos: String = infos.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok()).collect();
    let ids: Vec<_> = infos.lines().filter_map(|line| line.strip_prefix("prog_id:")).collect();
    assert!(ids.len() >= 4, "{infos}");
    let waiter = plain(&format!("await_unload.py {}", ids.concat())).start();
    assert_eq!(waiter.read_line(), "loaded");

    observer.signal(Signal::SIGKILL);
    waiter.finish().has_code(0);
    assert!(order(&mut observer, "calls 1 0") > 0);
}

/// The programs put the secret in arguments, results, baggage, the URL's query, `Authorization` and
/// the session id. It is also in the client's environment and on its command line.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn secrets_reach_no_output_at_any_log_level() {
    const SECRET: &str = "hunter2-do-not-print";
    let collector = Collector::start("http/protobuf");
    let server = plain("http_server.py").env("TEST_SECRET", SECRET).start();
    let over_http = plain(&format!("client.py {}/?{SECRET} initialize stale stale", server.read_line()));
    let program = sequence([over_http, plain("client.py pipe initialize call")]).env("TEST_SECRET", SECRET);
    let command =
        correlator("run --otlp-spans all --otlp-endpoint").arg(format!("{}?key={SECRET}", collector.url));
    let command =
        command.env("CORRELATOR_LOG", "trace").env("OTEL_EXPORTER_OTLP_HEADERS", format!("api-key={SECRET}"));
    let report = Observer::run(command, program).finish();
    report.has_calls(&[("initialize", 2), ("tools/call", 3)]);
    report.has_only("session_scoped_context", "suspected", 2);
    assert!(report.exit.stderr.contains("DEBUG"), "{}", report.exit.stderr);
    for output in [&report.json, &report.exit.stderr, &collector.finish_after(5).join("\n")] {
        assert!(!output.contains(SECRET), "the secret is in:\n{output}");
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn text_from_the_wire_puts_no_control_on_a_terminal() {
    let mut target = obedient();
    // With colour on, nothing strips escape sequences on the way out.
    let observer =
        Observer::watch(correlator(&format!("watch --pid {}", target.pid())).env("CLICOLOR_FORCE", "1"));
    order(&mut target, "initialize");
    order(&mut target, "hostile");
    target.finish().has_code(0);
    let report = observer.finish();
    assert!(report.exit.stderr.contains(r"\u{1b}[2J\u{9b}31m\u{7}\r\n\u{202e}"), "{}", report.exit.stderr);
    for output in [&report.exit.stderr, &report.json] {
        assert!(!output.contains("\x1b[2J") && !output.contains(['\u{9b}', '\x07', '\r']), "{output:?}");
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_secret_in_the_place_of_a_context_reaches_no_output() {
    const SECRET: &str = "hunter2";
    let (collector, directory) = (Collector::start("http/protobuf"), tempfile::TempDir::new().unwrap());
    let [html, recording] = ["report.html", "recording"].map(|name| directory.path().join(name));
    let command = correlator("run --calls --otlp-spans all --otlp-endpoint").arg(&collector.url);
    let command = command.arg("--html").arg(&html).arg("--record").arg(&recording);
    let program = plain("client.py pipe initialize carrier token").env("TEST_SECRET", SECRET);
    let report =
        Observer::run(command, program.env("TRACEPARENT", SECRET).env("TRACESTATE", SECRET)).finish();
    report.has_findings(&[("invalid_context", "confirmed", 2)]);
    let shown = |call: usize, field| report.calls[call][field].as_str().unwrap();
    assert_eq!(
        [shown(1, "traceparent"), shown(2, "traceparent"), shown(2, "tracestate")],
        ["<object of 96 bytes>", "<string of 14 bytes>", "<string of 14 bytes>"]
    );
    assert!(report.exit.stderr.contains("malformed: it is not a string"), "{}", report.exit.stderr);

    let replayed = correlator("replay --json -").arg(&recording).run().stdout.concat();
    assert!(replayed.contains("<object of 96 bytes>"), "{replayed}");
    let files = [html, recording].map(|path| fs::read_to_string(path).unwrap());
    for output in
        files.iter().chain([&report.json, &report.exit.stderr, &collector.finish_after(1).join("\n")])
    {
        assert!(!output.contains(SECRET), "the secret is in:\n{output}");
    }
}
