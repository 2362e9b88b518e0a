//! `--record`, and `replay` by a user who is not root.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use correlator_tests::{
    Collector, Observer, Program, Report, Sdk, Unprivileged, correlator, plain, python, sequence,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    spans::exporting,
    workloads::{BLEED_WITH_PAUSES, agent},
};

struct Recording {
    live: Report,
    path: PathBuf,
    nobody: Unprivileged,
    directory: TempDir,
}

impl Recording {
    fn of(program: Program) -> Self {
        let directory = TempDir::new().unwrap();
        let path = directory.path().join("recording.jsonl");
        let live = Observer::run(correlator("run --record").arg(&path), program).finish();
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        fs::set_permissions(&directory, Permissions::from_mode(0o777)).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o644)).unwrap();
        Self { live, path, nobody: Unprivileged::install(), directory }
    }

    fn command(&self, options: &str) -> Program {
        self.nobody.correlator(&[], "replay").arg(&self.path).args(options)
    }

    #[track_caller]
    fn replay(&self, options: &str, code: i32) -> Report {
        let exit = self.command(options).args("--json -").run();
        exit.has_code(code);
        Report::parse(exit.stdout.join("\n"), exit)
    }

    #[track_caller]
    fn replays_alike(&self) -> Report {
        let replayed = self.replay("", 0);
        replayed.check("calls", &replayed.calls, &self.live.calls);
        replayed.check("findings", findings(&replayed), findings(&self.live));
        replayed.check("spans", &replayed.summary["spans"], &self.live.summary["spans"]);
        replayed
    }
}

/// Without their keys, which are each run's own.
fn findings(report: &Report) -> Vec<String> {
    let without_key = |mut finding: Value| {
        finding["key"] = json!(null);
        finding.to_string()
    };
    let mut findings: Vec<_> = report.findings.iter().cloned().map(without_key).collect();
    findings.sort();
    findings
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn replay_of_the_demo_equals_the_run() {
    let recording = Recording::of(python(Sdk::New, "../../demo/planner.py faulty"));
    recording.replays_alike().has_findings(&[
        ("session_scoped_context", "confirmed", 3),
        ("write_after_cancel", "confirmed", 1),
        ("tainted_read", "confirmed", 1),
    ]);
    let html = recording.directory.path().join("report.html");
    recording.replay(&format!("--fail-on confirmed --html {}", html.display()), 3);
    assert!(fs::read_to_string(html).unwrap().contains("find_fare"));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn replay_with_spans_equals_the_run() {
    let collector = Collector::start("http/protobuf");
    let program = agent(Sdk::Old, BLEED_WITH_PAUSES);
    let recording = Recording::of(exporting(program, &collector.url, "http/protobuf"));
    recording.replays_alike().has_only("session_scoped_context", "confirmed", 4);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn recording_holds_no_secret() {
    const SECRET: &str = "hunter2-do-not-record";
    let server = plain("http_server.py").env("TEST_SECRET", SECRET).start();
    let over_http = plain(&format!("client.py {}/?{SECRET} initialize stale stale", server.read_line()));
    let program = sequence([over_http, plain("client.py pipe initialize call")]).env("TEST_SECRET", SECRET);
    let recording = Recording::of(program);
    recording.replays_alike().has_calls(&[("initialize", 2), ("tools/call", 3)]);
    let text = fs::read_to_string(&recording.path).unwrap();
    assert!(!text.contains(SECRET), "the secret is in:\n{text}");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn replay_takes_other_options_and_bad_files() {
    let recording = Recording::of(plain("client.py pipe initialize stale stale"));
    recording.replays_alike().has_only("session_scoped_context", "suspected", 2);
    recording.replay("--strict", 0).has_findings(&[("session_scoped_context", "confirmed", 2)]);

    let whole = fs::read(&recording.path).unwrap();
    let onto_itself = recording.command("--json").arg(&recording.path).run();
    assert!(onto_itself.has_code(2).stderr.contains("would replace"));
    assert_eq!(fs::read(&recording.path).unwrap(), whole);

    fs::write(&recording.path, &whole[..whole.len() - 10]).unwrap();
    recording.replay("--fail-on confirmed --require-coverage=false", 0);
    let cut = recording.replay("--fail-on confirmed", 4);
    assert!(cut.has_only("session_scoped_context", "suspected", 2).exit.stderr.contains("is cut short"));

    fs::write(&recording.path, &recording.live.json).unwrap();
    assert!(recording.command("").run().has_code(2).stderr.contains("is not a recording"));
}
