//! `doctor`: quiet about what works, and a remedy for each thing that does not.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::FileTypeExt;

use correlator_tests::{Cgroup, Collector, Exit, Program, Unprivileged, correlator, plain, shell};

const FAILED: i32 = 125;

/// The report has a line that starts so, whatever its spacing, and returns the line after it.
#[track_caller]
fn after_line(exit: &Exit, start: &str) -> String {
    let mut lines = exit.stdout.iter().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    assert!(lines.any(|line| line.starts_with(start)), "no `{start}` in:\n{}", exit.stdout.join("\n"));
    lines.next().unwrap_or_default()
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn host_that_is_fit_passes() {
    let exit = correlator("doctor").run();
    for start in
        ["ok kernel", "ok btf", "ok privilege", "ok cgroups", "ok probes", "ok uprobes", "skipped otlp"]
    {
        after_line(&exit, start);
    }
    assert!(!exit.has_code(0).stdout.concat().contains("help:"), "{exit:?}");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn host_without_privilege_fails() {
    let exit = Unprivileged::install().correlator(&[], &format!("doctor --pid {}", std::process::id())).run();
    assert!(after_line(exit.has_code(FAILED), "failed privilege").contains("CAP_PERFMON and CAP_BPF"));
    after_line(&exit, "skipped kernel");
    after_line(&exit, "skipped probes");
    assert!(after_line(&exit, "failed process not permitted").contains("CAP_SYS_PTRACE"));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn collector_is_tried_in_each_protocol() {
    for protocol in ["http/protobuf", "http/json", "grpc"] {
        let collector = Collector::start(protocol);
        let exit = correlator(&format!("doctor --otlp-protocol {protocol}"))
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)
            .run();
        after_line(&exit, &format!("ok otlp {} takes log records", collector.url));
        after_line(&exit, &format!("ok otlp {} takes spans", collector.url));
        exit.has_code(0);
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn configuration_has_its_collector_and_cgroups_tried() {
    let (collector, group) = (Collector::start("grpc"), Cgroup::create("configured"));
    let (file, missing) = (tempfile::NamedTempFile::new().unwrap(), group.path().join("missing"));
    let (url, path) = (&collector.url, group.path());
    let output = format!("[output]\notlp_endpoint = {url:?}\notlp_protocol = 'grpc'");
    fs::write(&file, format!("targets.cgroups = [{path:?}, {missing:?}]\n{output}")).unwrap();
    let exit = correlator("doctor --config").arg(file.path()).run();
    after_line(exit.has_code(0), &format!("ok otlp {url} takes spans"));
    after_line(&exit, &format!("ok target cgroup:{} names cgroups: 1", path.display()));
    after_line(&exit, &format!("warning target cgroup:{} names no cgroup yet", missing.display()));

    fs::write(&file, "targets.cgroups = ['/etc/missing']").unwrap();
    let exit = correlator("doctor --config").arg(file.path()).run();
    after_line(exit.has_code(FAILED), "failed target /etc/missing is not a cgroup v2 directory");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn collector_that_is_wrong_or_silent_fails_and_shows_no_secret() {
    let (grpc, silent) = (Collector::start("grpc"), TcpListener::bind("127.0.0.1:0").unwrap());
    for url in [grpc.url.clone(), format!("http://{}", silent.local_addr().unwrap())] {
        let exit = correlator(&format!("doctor --otlp-endpoint {url}/hunter2"))
            .env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=hunter2")
            .env("OTEL_EXPORTER_OTLP_TIMEOUT", "0.5")
            .run();
        let help = after_line(exit.has_code(FAILED), &format!("failed otlp {url} does not take spans"));
        assert!(help.contains("--otlp-protocol"), "{exit:?}");
        assert!(!format!("{exit:?}").contains("hunter2"), "{exit:?}");
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn process_has_its_streams_and_cgroup_told() {
    let group = Cgroup::create("doctor");
    let server = group.containing(plain("http_server.py")).start();
    server.read_line();
    let exit = correlator(&format!("doctor --pid {}", server.pid())).run();
    after_line(exit.has_code(0), &format!("ok cgroup {}", group.path().display()));
    after_line(&exit, "ok stdio input is a pipe (read), output is a pipe (read)");
    // Whoever started the tests may have left more than the two open.
    let open = fs::read_dir(format!("/proc/{}/fd", server.pid())).unwrap().flatten();
    let pipes = open.filter(|it| fs::metadata(it.path()).unwrap().file_type().is_fifo()).count();
    after_line(&exit, &format!("ok streams read: {pipes} pipes, 1 TCP listener"));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn process_that_is_missing_fails() {
    let exit = correlator("doctor --pid 4194305").run();
    assert!(after_line(exit.has_code(FAILED), "failed process no process has pid").contains("pgrep"));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn tls_library_is_named_or_missed() {
    let examine = |program: Program| {
        let process = program.start();
        process.read_line();
        correlator(&format!("doctor --pid {}", process.pid())).run()
    };
    let with_openssl = examine(plain("http_server.py"));
    after_line(with_openssl.has_code(0), "ok tls read: OpenSSL in /");
    let without = examine(shell("echo ready; read -r line"));
    assert!(after_line(without.has_code(0), "warning tls it has no known TLS library").starts_with("help:"));
}
