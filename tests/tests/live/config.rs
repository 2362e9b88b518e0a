//! `--config`, and the flags that win over it.

use std::fs;

use correlator_tests::{Browser, Cgroup, Collector, Observer, Program, correlator, plain};
use nix::sys::signal::Signal;
use serde_json::json;
use tempfile::TempDir;

struct File(TempDir);

impl File {
    /// `DIR` in the text stands for the file's directory.
    fn new(text: &str) -> Self {
        let directory = TempDir::new().unwrap();
        fs::write(directory.path().join("c.toml"), text.replace("DIR", directory.path().to_str().unwrap()))
            .unwrap();
        Self(directory)
    }

    fn given_to(&self, arguments: &str) -> Program {
        correlator(arguments).arg("--config").arg(self.0.path().join("c.toml"))
    }
}

fn fault() -> Program {
    plain("client.py pipe initialize stale stale")
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn configuration_alone_can_drive_watch() {
    let group = Cgroup::create("configured");
    let file = File::new(&format!(
        "fail_on = 'confirmed'
        rules.session_scoped_context = 'confirmed'
        targets.cgroups = [{:?}]
        limits.ring_size = '1MiB'
        output = {{ json = 'DIR/r.jsonl', html = 'DIR/r.html', calls = true, metrics_listen = 0 }}",
        group.path()
    ));
    let mut watch = file.given_to("watch").start();
    watch.wait_until_it_says("watching");
    group.containing(fault()).run().has_code(0);
    watch.signal(Signal::SIGTERM);
    let exit = watch.finish();
    for words in ["metrics are at", "1 confirmed", "] -> plain", "/r.html"] {
        assert!(exit.has_code(3).stderr.contains(words), "{words} in {}", exit.stderr);
    }
    assert!(fs::read_to_string(file.0.path().join("r.jsonl")).unwrap().contains(r#""calls":3,"#));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn flags_win_over_the_configuration() {
    let file = File::new("strict = true\nfail_on = 'suspected'\noutput.json = 'DIR/unused'");
    for (flags, level, code) in [
        ("", "confirmed", 3),
        ("--strict=false", "suspected", 3),
        ("--strict=false --fail-on confirmed", "suspected", 0),
    ] {
        let report = Observer::run(file.given_to("run").args(flags), fault()).finish_with(code);
        report.has_only("session_scoped_context", level, 2);
    }
    assert!(!file.0.path().join("unused").exists());

    let (named, other) = (Cgroup::create("in-file"), Cgroup::create("in-flag"));
    let file = File::new(&format!("targets.cgroups = [{:?}]", named.path()));
    let observer = Observer::watch(file.given_to("watch").arg("--cgroup").arg(other.path()));
    named.containing(fault()).run().has_code(0);
    other.containing(plain("client.py pipe initialize")).run().has_code(0);
    observer.interrupt().has_calls(&[("initialize", 1)]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn suppressed_calls_fail_nothing_and_are_counted() {
    let file = File::new("output.html = 'DIR/r.html'\n[[suppress]]\nserver = 'python*'\ntool = 'echo'");
    let report = Observer::run(file.given_to("run --fail-on notice"), fault()).finish();
    report.is_quiet().every_call_has("suspect", json!(null));
    assert_eq!(report.summary["suppressed"], json!({ "session_scoped_context": 2 }));
    assert!(report.exit.stderr.contains("suppressed session_scoped_context: 2 times"));
    assert!(report.exit.stderr.contains("No operation could be tied to its job"));
    let mut browser = Browser::open(&file.0.path().join("r.html"));
    let reservation = "Coverage is incomplete: no operation could be judged.";
    assert_eq!(browser.texts("#verdict a"), [reservation, "2 suppressed."]);
    browser.close();

    let file = File::new("[[suppress]]\nservice = 'client.py'\nserver_service = 'plain'");
    Observer::run(file.given_to("run --fail-on notice"), fault()).finish().is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn report_size_bounds_the_report_and_keeps_its_pictures() {
    let file = File::new("output.html = 'DIR/r.html'\nlimits.report_size = '64KiB'");
    Observer::run(file.given_to("run"), plain("named_calls.py echo 3000")).finish();
    let page = file.0.path().join("r.html");
    assert!(fs::metadata(&page).unwrap().len() < 150_000);
    let mut browser = Browser::open(&page);
    assert!(browser.texts("#calls .warning")[0].contains("of 3,002 calls"));
    assert_eq!(browser.texts(".bar .label"), ["initialize", "▲ echo"]);
    browser.close();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn configured_collector_is_tried_by_doctor_and_gets_the_findings() {
    let collector = Collector::start("grpc");
    let url = &collector.url;
    let file = File::new(&format!(
        "output = {{ otlp_endpoint = '{url}', otlp_protocol = 'grpc', otlp_spans = 'all' }}"
    ));
    let checks = file.given_to("doctor").run().stdout;
    assert!(checks.iter().any(|line| line.contains(&format!("{url} takes"))), "{checks:#?}");
    Observer::run(file.given_to("run"), fault()).finish();
    assert_eq!(collector.finish_after(3).iter().filter(|line| line.starts_with("Span #")).count(), 3);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn wrong_configuration_gives_2_and_says_why() {
    for (text, words) in [
        ("\n\nstrikt = true", "line 3: unknown field `strikt`"),
        ("", "nothing to watch"),
        ("targets.pids = [PID]\nrequire_coverage = true", "needs --fail-on"),
        ("targets.pids = [PID]\noutput = { json = 'DIR/r', html = 'DIR/r' }", "the same file"),
    ] {
        let target = Program::new("cat").start();
        let exit = File::new(&text.replace("PID", &target.pid().to_string())).given_to("watch").run();
        assert!(exit.has_code(2).stderr.contains(words), "{exit:?}");
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn doctor_fails_each_file_that_watch_refuses() {
    let (target, taken) = (Program::new("cat").start(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let targets = format!("targets.pids = [{}]\n", target.pid());
    let port_in_use = format!("output.metrics_listen = {}", taken.local_addr().unwrap().port());
    let settings = [
        "require_coverage = true",
        "output.html = '-'",
        "output.record = '-'",
        "output = { json = 'DIR/r', html = 'DIR/r' }",
        "output.json = 'DIR/missing/r'",
        "output.json = 'DIR'",
        "output.gate = 0",
        "output = { gate = 4319, otlp_endpoint = 'http://127.0.0.1:4319' }",
        &port_in_use,
    ];
    let texts = settings.map(|setting| targets.clone() + setting);
    for text in texts.iter().map(|it| &**it).chain(["[targets]", "targets.pids = [4194305]"]) {
        let file = File::new(text);
        let (watch, doctor) = (file.given_to("watch").run(), file.given_to("doctor").run());
        let cause =
            watch.stderr.strip_prefix("correlator: error: ").and_then(|it| it.split("; ").next()).unwrap();
        let has_cause = |line: &String| line.starts_with("failed") && line.contains(cause.trim());
        assert!(doctor.has_code(125).stdout.iter().any(has_cause), "{cause} in {doctor:#?}");
        assert_eq!(fs::read_dir(&file.0).unwrap().count(), 1, "{text}");
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn doctor_passes_the_file_of_a_service_that_runs_and_leaves_its_outputs() {
    for output in ["json = 'DIR/r'".into(), format!("metrics_listen = {}", crate::gate::free_port())] {
        let target = Program::new("cat").start();
        let file = File::new(&format!("targets.pids = [{}]\noutput.{output}", target.pid()));
        let mut watch = file.given_to("watch").start();
        watch.wait_until_it_says("watching");
        assert!(file.given_to("doctor").run().has_code(0).stdout.concat().contains("in use"));
        watch.signal(Signal::SIGTERM);
        watch.finish().has_code(0);
        let files = fs::read_dir(&file.0).unwrap().count();
        assert!(!file.given_to("doctor").run().has_code(0).stdout.concat().contains("help:"));
        assert_eq!(fs::read_dir(&file.0).unwrap().count(), files);
    }
}
