//! Output files: what they must never replace, and how they fail.

use std::fs;
use std::os::unix::fs::{lchown, symlink};
use std::path::PathBuf;

use correlator_tests::{Program, correlator, plain, shell};
use tempfile::TempDir;

const EARLIER: &str = "an earlier run's\n";
const RECORDING: &str = include_str!("../../recordings/version-1.jsonl");

struct Directory(TempDir);

impl Directory {
    /// It holds the files `earlier` and `recording`.
    fn new() -> Self {
        let directory = Self(TempDir::new().unwrap());
        fs::write(directory.path("earlier"), EARLIER).unwrap();
        fs::write(directory.path("recording"), RECORDING).unwrap();
        directory
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn correlator(&self, arguments: &str) -> Program {
        Program::new("env").arg("-C").arg(self.0.path()).followed_by(correlator(arguments))
    }

    #[track_caller]
    fn refuses(&self, arguments: &str, code: i32, words: &str) {
        let exit = self.correlator(arguments).run();
        assert!(exit.has_code(code).stderr.contains(words), "{exit:?}");
        self.is_untouched();
    }

    #[track_caller]
    fn is_untouched(&self) {
        assert_eq!(fs::read_to_string(self.path("earlier")).unwrap(), EARLIER);
        assert!(fs::read_to_string(self.path("recording")).unwrap() == RECORDING);
        assert!(!self.path("new").exists());
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_failed_start_costs_no_file_and_leaves_none() {
    let directory = Directory::new();
    directory.refuses("run --json earlier --html new -- no-such-command-anywhere", 127, "cannot find");
    directory.refuses("run --json earlier --html new --record missing/file -- true", 125, "missing/file");
    directory.refuses("watch --json earlier --html new --pid 4194305", 125, "4194305");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_signal_before_the_start_costs_no_file_and_keeps_the_command_from_starting() {
    let directory = Directory::new();
    let pending =
        Program::new("env").arg("--block-signal=INT").followed_by(shell(r#"kill -INT $$; exec "$@""#));
    let exit =
        pending.followed_by(directory.correlator("run --json earlier --html new -- echo started")).run();
    assert!(exit.has_code(128 + 2).stdout.is_empty(), "{exit:?}");
    directory.is_untouched();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn two_outputs_cannot_share_a_file_under_any_names() {
    let directory = Directory::new();
    fs::hard_link(directory.path("earlier"), directory.path("twin")).unwrap();
    directory.refuses("run --json earlier --record twin -- true", 2, "the same file");
    directory.refuses("run --json new --html ./new -- true", 2, "the same file");
    directory.correlator("run --json /dev/null --html /dev/null -- true").run().has_code(0);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn only_a_recording_replaces_a_recording() {
    let directory = Directory::new();
    fs::write(directory.path("other"), RECORDING).unwrap();
    directory.refuses("replay --json recording other", 2, "would replace the recording");
    directory.refuses("run --html recording -- true", 2, "would replace the recording");
    directory.correlator("run --record recording -- true").run().has_code(0);
    assert!(fs::metadata(directory.path("recording")).unwrap().len() < RECORDING.len() as u64);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_replay_leaves_the_configured_outputs_to_the_service() {
    let directory = Directory::new();
    let config = "fail_on = 'confirmed'\noutput = { json = 'earlier', html = 'new' }";
    fs::write(directory.path("config"), config).unwrap();
    directory.correlator("replay --config config recording").run().has_code(3);
    directory.is_untouched();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn only_a_link_of_ones_own_is_followed() {
    let directory = Directory::new();
    symlink("earlier", directory.path("link")).unwrap();
    lchown(directory.path("link"), Some(65534), None).unwrap();
    for flag in ["--json", "--html", "--record"] {
        directory.refuses(&format!("run {flag} link -- true"), 125, "another user's symbolic link");
    }
    lchown(directory.path("link"), Some(0), None).unwrap();
    directory.correlator("run --json link -- true").run().has_code(0);
    assert!(fs::read_to_string(directory.path("earlier")).unwrap().starts_with(r#"{"type":"start""#));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_limit_on_file_size_is_a_full_disk() {
    let directory = Directory::new();
    let run = directory.correlator("run --json new").wrapping(plain("named_calls.py echo 100"));
    let exit = shell(r#"ulimit -f 8; exec "$@""#).followed_by(run).run();
    assert!(exit.has_code(125).stderr.contains("File too large"), "{exit:?}");
}
