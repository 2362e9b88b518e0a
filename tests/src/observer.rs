//! Runs correlator with `--json`, and hands back what it wrote.

use std::fs;
use std::path::PathBuf;

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::{Process, Program, Report, correlator};

/// Runs a program under `correlator run`. It must succeed, with all its traffic read.
#[track_caller]
pub fn observe(program: Program) -> Report {
    Observer::run(correlator("run"), program).finish()
}

pub struct Observer {
    pub process: Process,
    directory: TempDir,
}

impl Observer {
    /// Starts `correlator`, a `run` command line, on a program.
    pub fn run(correlator: Program, program: Program) -> Self {
        Self::start(correlator, |with_json| with_json.wrapping(program))
    }

    /// Starts `correlator`, a `watch` command line, and waits until its probes are live.
    #[track_caller]
    pub fn watch(correlator: Program) -> Self {
        let mut observer = Self::start(correlator, |with_json| with_json);
        let path = observer.json_path();
        observer.process.wait_for("the start record", || fs::read_to_string(&path).ok()?.find('\n'));
        observer
    }

    fn start(correlator: Program, complete: impl FnOnce(Program) -> Program) -> Self {
        let directory = TempDir::new().unwrap();
        let process = complete(correlator.arg("--json").arg(json_in(&directory))).start();
        Self { process, directory }
    }

    pub fn json_path(&self) -> PathBuf {
        json_in(&self.directory)
    }

    /// Waits until the JSON has this text so many times.
    #[track_caller]
    pub fn wait_for_records(&mut self, text: &str, count: usize) {
        let path = self.json_path();
        self.process
            .wait_for(text, || fs::read_to_string(&path).ok()?.matches(text).nth(count - 1).map(drop));
    }

    /// Ends a `watch` as Ctrl-C does.
    #[track_caller]
    pub fn interrupt(self) -> Report {
        self.process.signal(Signal::SIGINT);
        self.finish()
    }

    /// The same, where some traffic may not have been read.
    #[track_caller]
    pub fn interrupt_with_gaps(self) -> Report {
        self.process.signal(Signal::SIGINT);
        self.finish_with(0)
    }

    /// Waits for correlator to end with success, having read all the traffic.
    #[track_caller]
    pub fn finish(self) -> Report {
        let report = self.finish_with(0);
        report.has_full_coverage();
        report
    }

    #[track_caller]
    pub fn finish_with(self, code: i32) -> Report {
        let path = self.json_path();
        let exit = self.process.finish();
        exit.has_code(code);
        Report::parse(fs::read_to_string(path).unwrap(), exit)
    }
}

fn json_in(directory: &TempDir) -> PathBuf {
    directory.path().join("records.jsonl")
}
