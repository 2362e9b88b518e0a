//! What is said of a runtime: beforehand by `doctor`, and at once and for as long as it lasts if it cannot be read.

use std::fs;

use correlator_tests::{
    Certificates, Observer, Process, Program, Runtime, correlator, http_get, in_checkout, installed,
    promtool, watch,
};
use serde_json::json;
use tempfile::TempDir;

use super::{bun_1_5, deno_2_8};

#[track_caller]
fn assert_doctor_says(process: &Process, lines: &[&str]) {
    let exit = correlator(&format!("doctor --pid {}", process.pid())).run();
    let report: Vec<_> =
        exit.stdout.iter().map(|it| it.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for line in lines {
        assert!(report.iter().any(|it| wildcard(line, it)), "no `{line}` in {report:#?}");
    }
}

fn wildcard(pattern: &str, line: &str) -> bool {
    let (start, end) = pattern.split_once('*').unwrap_or((pattern, ""));
    line.starts_with(start) && line.ends_with(end)
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn doctor_names_each_runtime_and_its_library() {
    for (runtime, language, library) in [
        (Runtime::built("go-1.26-stripped"), "Go 1.26.3", "crypto/tls of Go 1.26.3"),
        (bun_1_5(), "Bun 1.5.0", "BoringSSL"),
        (deno_2_8(), "Deno 2.8.0", "rustls 0.23"),
        (Runtime::rustls_debug(), "Rust", "rustls 0.23"),
        (Runtime::java(Program::new("java")), "Java", "Java's JSSE"),
        (Runtime::node(), "Node", "OpenSSL"),
        (Runtime::grpcio(), "Python", "BoringSSL"),
    ] {
        let certificates = Certificates::make();
        let server = certificates.given_to(runtime.server()).start();
        server.read_line();
        assert_doctor_says(&server, &[&format!("ok runtime {language}"), &format!("ok tls read: {library}")]);
    }
}

/// The warning and the gauge come while the process has its connection open, and the gauge falls once it has gone.
#[track_caller]
fn assert_is_reported(runtime: &Runtime, program: &str, reason: &str) {
    let certificates = Certificates::make();
    let server = certificates.given_to(Runtime::node().server()).start();
    let client = runtime.client(&server.read_line()).args("http1 pause loop 1 pause");
    let mut client = certificates.given_to(client).start();
    assert_eq!(client.read_line(), "paused");
    assert_doctor_says(&client, &[&format!("warning tls not read: *: {reason}")]);
    let bystander = Program::new("cat").start();
    let mut observer = Observer::watch(watch([&client, &bystander]).args("--metrics-listen 0"));
    let address = observer.process.wait_until_it_says("metrics are at http://").replace("/metrics", "");
    client.write_line("");
    let warning = format!("warning: cannot read a TLS connection of {program} (pid {}): ", client.pid());
    let said = observer.process.wait_until_it_says(&warning);
    assert!(said.ends_with(reason), "{said}");

    let mut await_gauge = |count: u32| {
        let line = format!("correlator_unread_processes{{program=\"{program}\",reason=\"tls\"}} {count}\n");
        observer
            .process
            .wait_for(&line, || Some(http_get(&address, "/metrics").1).filter(|it| it.contains(&line)))
    };
    let mut lint = promtool("check metrics");
    lint.write_line(await_gauge(1).trim_end());
    lint.finish().has_code(0);
    client.finish().has_code(0);
    await_gauge(0);
    let report = observer.interrupt_with_gaps();
    report.has_calls(&[]).check("gaps", &report.summary["gaps"], &json!({"tls": 1}));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_jvm_without_the_agent_is_reported() {
    let java = Program::new("java").arg("-cp").arg(in_checkout("target/java/programs.jar")).arg("Program");
    let reason = "it is read only with the option -javaagent:correlator-agent.jar";
    assert_is_reported(&Runtime::new(java), "java", reason);
}

/// The program runs as before, but its table of functions says that another function is `Read`.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_function_that_is_not_what_its_name_says_gets_no_probe() {
    let (mut file, directory) =
        (fs::read(installed("programs/go-1.26-stripped")).unwrap(), TempDir::new().unwrap());
    let find = |name: &[u8]| file.windows(name.len()).position(|it| it == name).unwrap();
    let names = [&b"\0crypto/tls.(*Conn).Read\0"[..], b"\0internal/poll.(*FD).Close\0"];
    let [read, other] = names.map(find);
    file[read + 1] = b'C';
    file[other..][..names[0].len()].copy_from_slice(names[0]);
    let path = directory.path().join("forged");
    fs::write(path.with_extension("bytes"), file).unwrap();
    // A file that this process had open for writing could be busy, in the child of another test.
    Program::new("install").arg(path.with_extension("bytes")).arg(&path).run().has_code(0);
    let reason = "it is not as in any known release";
    assert_is_reported(&Runtime::new(Program::new(path)), "forged", reason);
}
