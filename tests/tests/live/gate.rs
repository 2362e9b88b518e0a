//! The gate, between the OpenTelemetry SDK and a backend.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::{fs::PermissionsExt, process::CommandExt};

use correlator_tests::{Collector, Observer, Process, Program, Sdk, binary, correlator, python, shell};
use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::{
    spans::exporting,
    workloads::{BLEED_WITH_PAUSES, agent},
};

const HTTP: &str = "http/protobuf";

pub fn url_of(gate: &mut Process) -> String {
    format!("http://{}", gate.wait_until_it_says("the gate listens on "))
}

/// For where the address is needed before the gate starts.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// The `correlation.*` attributes of each span that the collector printed and that has `line`.
fn marks(lines: &[String], line: &str) -> Vec<Vec<String>> {
    let spans = lines.split(|line| line.starts_with("Span #") || line.starts_with("LogRecord #"));
    let of_span = |span: &[String]| {
        span.iter().filter_map(|it| it.strip_prefix("-> correlation.")).map(Into::into).collect()
    };
    spans.filter(|span| span.iter().any(|it| it == line)).map(of_span).collect()
}

#[track_caller]
fn assert_has(marks: &[String], wanted: &[&str]) {
    assert!(wanted.iter().all(|it| marks.iter().any(|mark| mark.starts_with(it))), "{wanted:?} in {marks:?}");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn gate_needs_no_root_and_quarantines_a_write_after_cancel() {
    // The build directory may be closed to other users.
    let directory = TempDir::new().unwrap();
    fs::set_permissions(&directory, Permissions::from_mode(0o755)).unwrap();
    let copy = directory.path().join("correlator");
    Program::new("install").arg(binary()).arg(&copy).run().has_code(0);
    for (near, far, status, code) in
        [(HTTP, "grpc", "", 3), ("grpc", HTTP, "", 3), (HTTP, HTTP, "cancelled", 0)]
    {
        let collector = Collector::start(far);
        let options = format!("gate --listen 0 --fail-on notice --otlp-protocol {far} --otlp-endpoint");
        let mut command = Program::new(&copy).args(&options).arg(&collector.url).command();
        command.uid(65534).gid(65534);
        let mut gate = Process::spawn(command);
        exporting(python(Sdk::New, "sdk/cancelled_task.py").args(status), &url_of(&mut gate), near)
            .run()
            .has_code(0);
        gate.signal(Signal::SIGTERM);
        let exit = gate.finish();
        assert!(exit.has_code(code).stderr.contains("2 spans checked"), "{}", exit.stderr);
        assert_eq!(exit.stderr.contains("--> unknown_service"), code != 0, "{}", exit.stderr);

        let lines = collector.finish_after_all(usize::from(code != 0), 2);
        let [write] = &marks(&lines, "Name : memory.store")[..] else { panic!("{lines:#?}") };
        assert_has(write, &["lifecycle: Str(task "]);
        match code {
            0 => assert_eq!(write.len(), 1, "{write:?}"),
            _ => assert_has(write, &["reason: Str(write_after_cancel)", "quarantined: Bool(true)"]),
        }
    }
}

/// The collector's lines, when a program exports through `run --gate`.
fn through_run(program: Program, findings: &[(&str, &str, u64)]) -> Vec<String> {
    let (collector, port) = (Collector::start(HTTP), free_port());
    let run = correlator(&format!("run --gate {port} --otlp-endpoint {}", collector.url));
    let report = Observer::run(run, exporting(program, &format!("http://127.0.0.1:{port}"), HTTP)).finish();
    report.has_findings(findings);
    collector.finish_after_all(findings.len(), report.summary["spans"].as_u64().unwrap() as usize)
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn run_marks_spans_with_the_wires_evidence() {
    let program = agent(Sdk::New, "--transport http --legacy");
    let callees = |lines: &[String]| marks(lines, "-> gen_ai.operation.name: Str(execute_tool)");
    let faulty = program.clone().env("SERVER_IGNORES_CONTEXT", "1");
    let faulty = callees(&through_run(faulty, &[("misparented_span", "confirmed", 6)]));
    let correct = callees(&through_run(program, &[]));
    assert_eq!((faulty.len(), correct.len()), (4, 4));
    for (faulty, correct) in faulty.iter().zip(&correct) {
        let identity = ["lifecycle: Str(session-1)", "call_id: Str(", "sequence: Int("];
        assert_has(faulty, &identity);
        assert_has(
            faulty,
            &["suspect: Bool(true)", "reason: Str(misparented_span)", "received_traceparent: Str(00-"],
        );
        assert_has(correct, &identity);
        assert_eq!(correct.len(), identity.len(), "{correct:?}");
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn run_marks_the_spans_of_a_bleed() {
    // One batch at exit, so that the jobs' spans come with those of their calls.
    let program = agent(Sdk::Old, BLEED_WITH_PAUSES).env("OTEL_BSP_SCHEDULE_DELAY", "600000");
    let lines = through_run(program, &[("session_scoped_context", "confirmed", 4)]);
    let posts = marks(&lines, "Name : POST");
    let is_marked = |marks: &&Vec<String>| marks.contains(&"reason: Str(session_scoped_context)".into());
    assert_eq!(posts.iter().filter(is_marked).count(), 4, "{posts:#?}");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn every_acknowledged_span_outlasts_a_backend_that_is_killed() {
    for protocol in [HTTP, "grpc"] {
        let receiver = |port: &str| python(Sdk::New, "otlp/span_receiver.py").arg(port).start();
        let first = receiver("0");
        let port = first.read_line();
        let mut gate =
            correlator(&format!("gate --listen 0 --otlp-endpoint http://127.0.0.1:{port}")).start();
        let sender = python(Sdk::New, "sdk/span_stream.py")
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", url_of(&mut gate))
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
            .env("OTEL_EXPORTER_OTLP_TIMEOUT", "2")
            .start();
        let mut outcomes = Vec::new();
        let mut await_sender = |outcome: &str, count: usize| {
            let lines =
                std::iter::repeat_with(|| sender.read_line()).inspect(|line| outcomes.push(line.clone()));
            lines.filter(|line| line.starts_with(outcome)).take(count).for_each(drop);
        };

        await_sender("acknowledged", 500);
        first.signal(Signal::SIGKILL);
        let mut arrived = BTreeSet::from_iter(first.finish().stdout);
        await_sender("refused", 20);
        let second = receiver(&port);
        await_sender("acknowledged", 500);
        outcomes.extend(sender.finish().stdout);
        arrived.extend(second.finish().stdout);

        let acknowledged = outcomes.iter().filter_map(|line| line.strip_prefix("acknowledged "));
        assert_eq!(
            acknowledged.filter(|id| !arrived.contains(*id)).collect::<Vec<_>>(),
            [""; 0],
            "{protocol}"
        );
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn gate_refuses_to_forward_to_itself_or_to_nowhere() {
    let port = free_port();
    for command in [format!("gate --listen {port}"), format!("run --gate {port} -- true")] {
        let to_itself =
            correlator(&command).env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://localhost:{port}"));
        for (program, reason) in
            [(to_itself, "forward to itself"), (correlator(&command), "nowhere to forward")]
        {
            let exit = program.run();
            assert!(exit.has_code(2).stderr.contains(reason), "{}", exit.stderr);
        }
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn every_exporter_is_served_however_many_keep_their_connections() {
    let receiver = python(Sdk::New, "otlp/span_receiver.py 0").start();
    let command =
        correlator(&format!("gate --listen 0 --otlp-endpoint http://127.0.0.1:{}", receiver.read_line()));
    // An eighth of the limit is kept open.
    let mut gate = shell(r#"ulimit -n 256; exec "$@""#).followed_by(command).start();
    let address = gate.wait_until_it_says("the gate listens on ");
    let export = |_| {
        let mut stream = TcpStream::connect(&address).unwrap();
        stream.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
        stream.write_all(b"POST /v1/traces HTTP/1.1\r\ncontent-type: application/x-protobuf\r\ncontent-length: 2\r\n\r\n\n\0").unwrap();
        let head: Vec<_> =
            BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        assert_eq!(head[0], "HTTP/1.1 200 OK");
        (stream, head.contains(&"connection: close".into()))
    };
    let exporters: Vec<_> = (0..300).map(export).collect();
    assert_eq!(exporters.iter().filter(|(_, is_closed)| !is_closed).count(), 32);
    gate.signal(Signal::SIGTERM);
    let exit = gate.finish();
    assert!(
        exit.has_code(0).stderr.contains("300 forwarded; connections closed after one request"),
        "{exit:?}"
    );
}
