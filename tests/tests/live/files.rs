//! Output files: what they must never replace, and how they fail.

use std::fs::{self, File, Permissions};
use std::io::read_to_string;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use correlator_tests::{Process, Program, as_observer, correlator, plain, shell};
use nix::sys::signal::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::loss::{obedient, order};

pub const EARLIER: &str = "an earlier run's\n";
const RECORDING: &str = include_str!("../../recordings/version-1.jsonl");

pub struct Directory(TempDir);

impl Directory {
    /// It holds the files `earlier` and `recording`.
    pub fn new() -> Self {
        let directory = Self(TempDir::new().unwrap());
        fs::write(directory.path("earlier"), EARLIER).unwrap();
        fs::write(directory.path("recording"), RECORDING).unwrap();
        directory
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn correlator(&self, arguments: &str) -> Program {
        Program::new("env").arg("-C").arg(self.0.path()).followed_by(correlator(arguments))
    }

    /// With no terminal, even if the tests have one.
    pub fn service(&self, arguments: &str) -> Program {
        plain("hang_up.py detach").followed_by(self.correlator(arguments))
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The content of each file that was moved aside from this name, in order of content.
    fn kept(&self, name: &str) -> Vec<String> {
        let names =
            fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut kept: Vec<_> =
            names.filter(|it| it.starts_with(&format!("{name}.2"))).map(|it| self.read(&it)).collect();
        kept.sort();
        kept
    }

    /// Watches a new target, and has it open its session.
    pub fn watching(&self, options: &str) -> (Process, Process) {
        let mut target = obedient();
        let mut watch = self.service(&format!("watch --pid {} {options}", target.pid())).start();
        watch.wait_until_it_says("watching");
        order(&mut target, "initialize");
        (target, watch)
    }

    pub fn wait_until_it_has(&self, writer: &mut Process, name: &str, text: &str) {
        writer.wait_for(text, || fs::read_to_string(self.path(name)).ok()?.contains(text).then_some(()));
    }

    /// The `type` of each line, all of which must be whole.
    #[track_caller]
    pub fn types(&self, name: &str) -> Vec<Value> {
        let text = self.read(name);
        assert!(text.ends_with('\n'), "{text}");
        text.lines().map(|line| serde_json::from_str::<Value>(line).expect(line)["type"].clone()).collect()
    }

    #[track_caller]
    pub fn refuses(&self, arguments: &str, code: i32, words: &str) {
        let exit = self.correlator(arguments).run();
        assert!(exit.has_code(code).stderr.contains(words), "{exit:?}");
        self.is_untouched();
    }

    #[track_caller]
    pub fn is_untouched(&self) {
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
fn only_a_recording_takes_the_place_of_a_recording() {
    let directory = Directory::new();
    fs::write(directory.path("other"), RECORDING).unwrap();
    directory.refuses("replay --json recording other", 2, "would replace the recording");
    directory.refuses("run --html recording -- true", 2, "would replace the recording");
    directory.correlator("run --record recording -- true").run().has_code(0);
    assert!(fs::metadata(directory.path("recording")).unwrap().len() < RECORDING.len() as u64);
    assert!(directory.kept("recording") == [RECORDING]);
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
fn a_restart_keeps_the_findings_of_each_run_before_it() {
    let directory = Directory::new();
    let (mut target, mut watch) = directory.watching("--json log");
    order(&mut target, "stale");
    directory.wait_until_it_has(&mut watch, "log", "session_scoped_context");
    watch.signal(Signal::SIGKILL);
    watch.finish();
    let crashed = directory.read("log");
    for _ in 0..3 {
        let exit = directory.correlator("run --json log -- true").run();
        assert!(exit.has_code(0).stderr.contains("the earlier log is kept as log.2"), "{exit:?}");
    }
    let kept = directory.kept("log");
    assert!(kept.len() == 3 && kept.contains(&crashed), "{kept:?}");
    assert_eq!(directory.types("log"), ["start", "summary"]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn files_of_the_same_second_are_all_kept_with_their_extension() {
    let directory = Directory::new();
    for content in ["one", "two"] {
        fs::write(directory.path("report.html"), content).unwrap();
        File::open(directory.path("report.html")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        directory.correlator("replay --html report.html recording").run().has_code(0);
    }
    let kept = ["report.19700101T000000Z.html", "report.19700101T000000Z-2.html"];
    assert_eq!(kept.map(|name| directory.read(name)), ["one", "two"]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_file_that_existed_is_private_even_from_those_who_have_it_open() {
    let directory = Directory::new();
    let open_to_all = |(name, content)| {
        fs::write(directory.path(name), content).unwrap();
        fs::set_permissions(directory.path(name), Permissions::from_mode(0o666)).unwrap();
        (name, content, File::open(directory.path(name)).unwrap())
    };
    let readers = [("json", ""), ("html", EARLIER), ("record", "")].map(open_to_all);
    directory.correlator("run --json json --html html --record record -- true").run().has_code(0);
    for (name, content, reader) in readers {
        assert_eq!(fs::metadata(directory.path(name)).unwrap().mode() & 0o777, 0o600, "{name}");
        assert_eq!(read_to_string(reader).unwrap(), content, "{name}");
        assert_eq!(directory.kept(name).len(), usize::from(!content.is_empty()), "{name}");
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_second_run_on_a_file_is_refused_and_costs_the_first_nothing() {
    let directory = Directory::new();
    fs::write(directory.path("json"), EARLIER).unwrap();
    let (target, watch) = directory.watching("--json json --html html --record record");
    for options in ["--json json", "--html html", "--record record", "--json new --record json"] {
        directory.refuses(&format!("run {options} -- echo started"), 125, "in use by another correlator");
    }
    directory.refuses("replay --json json recording", 125, "in use by another correlator");
    target.finish().has_code(0);
    watch.finish().has_code(0);
    assert_eq!(directory.types("json"), ["start", "call", "summary"]);
    assert_eq!(directory.kept("json"), [EARLIER]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_file_that_is_copied_and_truncated_goes_on_whole() {
    let directory = Directory::new();
    let (mut target, mut watch) = directory.watching("--json json --html html --record record");
    directory.wait_until_it_has(&mut watch, "json", "initialize");
    // The rotation falls between two writes.
    watch.signal(Signal::SIGSTOP);
    let threads = format!("/proc/{}/task", watch.pid());
    let is_stopped = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("status")).unwrap().contains("(stopped)")
    };
    watch.wait_for("the stop", || fs::read_dir(&threads).unwrap().flatten().all(is_stopped).then_some(()));
    let first_part = directory.read("record");
    for name in ["json", "html", "record"] {
        File::create(directory.path(name)).unwrap();
    }
    watch.signal(Signal::SIGCONT);
    order(&mut target, "calls 1 0");
    target.finish().has_code(0);
    watch.finish().has_code(0);

    assert_eq!(directory.types("json"), ["start", "call", "summary"]);
    assert!(directory.read("html").to_lowercase().starts_with("<!doctype html>"));
    directory.correlator("replay --fail-on confirmed record").run().has_code(4);
    fs::write(directory.path("joined"), first_part + &directory.read("record")).unwrap();
    let exit = directory.correlator("replay --fail-on confirmed joined").run();
    assert!(exit.has_code(0).stderr.contains("2 calls seen"), "{exit:?}");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_limit_on_file_size_is_a_full_disk_which_leaves_whole_lines() {
    let directory = Directory::new();
    let limited = |program| shell(r#"ulimit -f 8; exec "$@" 2>&1"#).followed_by(program).run();
    let run =
        directory.correlator("run --json live --record record").wrapping(plain("named_calls.py echo 100"));
    for exit in [limited(run), limited(directory.correlator("replay --json replayed recording"))] {
        assert!(exit.has_code(125).stdout.concat().contains("File too large"), "{exit:?}");
    }
    for name in ["live", "record", "replayed"] {
        assert!(directory.types(name).len() > 3, "{name}");
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn writing_goes_on_with_whole_lines_once_there_is_room_again() {
    let directory = Directory::new();
    let (mut target, mut watch) = directory.watching("--json json");
    let limit = |size| as_observer(Program::new("prlimit").args(&format!("--fsize={size}:unlimited --pid")));
    limit("20001").arg(watch.pid().to_string()).run().has_code(0);
    order(&mut target, "calls 200 0");
    watch.wait_until_it_says("cannot write to json");
    limit("unlimited").arg(watch.pid().to_string()).run().has_code(0);
    target.finish().has_code(0);
    watch.finish().has_code(125);
    assert_eq!(directory.types("json").last().unwrap(), "summary");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_file_that_is_mounted_by_itself_is_copied_and_then_emptied() {
    let directory = Directory::new();
    fs::write(directory.path("mounted"), "").unwrap();
    let mount = shell(r#"mount --bind "$1" "$2" && shift 2 && exec "$@""#);
    let mount = mount.arg(directory.path("earlier")).arg(directory.path("mounted"));
    let run = directory.correlator("run --json mounted -- true");
    Program::new("unshare").arg("--mount").followed_by(mount).followed_by(run).run().has_code(0);
    assert_eq!(directory.kept("mounted"), [EARLIER]);
    assert_eq!(directory.types("earlier"), ["start", "summary"]);
    assert_eq!(fs::metadata(directory.path("earlier")).unwrap().mode() & 0o777, 0o600);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn standard_error_is_shared_with_its_other_writers() {
    let directory = Directory::new();
    let run = || directory.correlator("run --json /dev/stderr");
    let nested = run().wrapping(run().wrapping(Program::new("true")));
    shell(r#"exec 2>"$1"; shift; "$@""#).arg(directory.path("log")).followed_by(nested).run().has_code(0);
    let log = directory.read("log");
    for start in [r#"{"type":"start""#, r#"{"type":"summary""#, "correlator: no findings"] {
        assert_eq!(log.lines().filter(|line| line.starts_with(start)).count(), 2, "{log}");
    }
}
