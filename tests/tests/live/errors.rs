//! What cannot work is refused in one line, before the command starts.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use correlator_tests::{Cgroup, Exit, Process, Program, binary, correlator};
use tempfile::TempDir;

const WRONG_USAGE: i32 = 2;
const CORRELATOR_FAILED: i32 = 125;
const COMMAND: &str = "-- echo started";

#[track_caller]
fn assert_refused(exit: Exit, code: i32, mentioning: &str) {
    exit.has_code(code);
    assert!(exit.stdout.is_empty(), "the command ran: {exit:?}");
    assert_eq!(exit.stderr.lines().count(), 1, "{exit:?}");
    assert!(exit.stderr.contains(mentioning), "{exit:?}");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn no_privilege() {
    // The checkout may be closed to other users. `install` makes the copy, since a descriptor that
    // this process opened for writing could leak into a concurrent fork and make the file busy.
    let directory = TempDir::new().unwrap();
    fs::set_permissions(&directory, Permissions::from_mode(0o755)).unwrap();
    let copy = directory.path().join("correlator");
    Program::new("install").arg(binary()).arg(&copy).run().has_code(0);
    let mut command = Program::new(copy).arg("run").args(COMMAND).command();
    command.uid(65534).gid(65534).env("PATH", directory.path());
    assert_refused(Process::spawn(command).finish(), CORRELATOR_FAILED, "sudo");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn no_such_pid() {
    // Above the kernel's highest pid, 2^22.
    assert_refused(correlator("watch --pid 4194305").run(), CORRELATOR_FAILED, "4194305");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn path_that_is_no_v2_cgroup() {
    let directory = TempDir::new().unwrap();
    let mut paths = vec![directory.path().to_owned(), directory.path().join("missing")];
    let v1 = Cgroup::create_v1("v1");
    paths.extend(v1.as_ref().map(|group| group.path().to_owned()));
    for path in paths {
        assert_refused(
            correlator("watch --cgroup").arg(&path).run(),
            CORRELATOR_FAILED,
            path.to_str().unwrap(),
        );
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn bad_url() {
    assert_refused(
        correlator("run --otlp-endpoint ftp://127.0.0.1").args(COMMAND).run(),
        WRONG_USAGE,
        "http",
    );
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn unwritable_file() {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("missing/records.jsonl");
    let exit = correlator("run --json").arg(&path).args(COMMAND).run();
    assert_refused(exit, CORRELATOR_FAILED, path.to_str().unwrap());
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn wrong_usage() {
    for arguments in
        ["run", "watch", "run --fail-on everything -- echo started", "run --json - -- echo started"]
    {
        let exit = correlator(arguments).run();
        assert!(exit.has_code(WRONG_USAGE).stdout.is_empty(), "{exit:?}");
    }
}
