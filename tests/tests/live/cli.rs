//! `run` as a wrapper: exit codes, standard streams, signals, the user, and what stays private.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use correlator_tests::{Observer, Program, correlator, observe, plain, sequence, shell, traceparent};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

fn suspected_fault() -> Program {
    plain("client.py pipe initialize stale stale")
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn exit_code_is_the_commands() {
    let report = Observer::run(correlator("run"), shell("exit 7")).finish_with(7);
    assert_eq!(report.summary["command_exit"], 7);
    Observer::run(correlator("run"), shell("kill -KILL $$")).finish_with(128 + 9);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn failed_command_outranks_findings() {
    let program = sequence([suspected_fault(), shell("exit 7")]);
    let report = Observer::run(correlator("run --fail-on suspected"), program).finish_with(7);
    report.has_only("session_scoped_context", "suspected", 2);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn fail_on_gives_3_at_its_level_and_above() {
    for (options, code) in
        [("", 0), ("--fail-on confirmed", 0), ("--fail-on suspected", 3), ("--fail-on notice", 3)]
    {
        let report = Observer::run(correlator("run").args(options), suspected_fault()).finish_with(code);
        report.has_only("session_scoped_context", "suspected", 2);
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn fail_on_gives_4_when_no_call_was_seen() {
    Observer::run(correlator("run --fail-on confirmed"), shell("true")).finish_with(4).has_calls(&[]);
    let healthy = plain("client.py pipe initialize call");
    Observer::run(correlator("run --fail-on notice --require-coverage"), healthy).finish().is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn strict_confirms_a_repeated_opener() {
    let report = Observer::run(correlator("run --strict"), suspected_fault()).finish();
    report.has_only("session_scoped_context", "confirmed", 2);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn command_that_cannot_start_gives_126_or_127() {
    let not_executable = tempfile::NamedTempFile::new().unwrap();
    correlator("run").wrapping(Program::new(not_executable.path())).run().has_code(126);
    correlator("run -- no-such-command-anywhere").run().has_code(127);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn finding_is_told_on_standard_error() {
    let exit = correlator("run").wrapping(suspected_fault()).run();
    exit.has_code(0);
    assert!(exit.stdout.is_empty(), "{exit:?}");
    assert!(exit.stderr.contains("session_scoped_context") && exit.stderr.contains("suspected"), "{exit:?}");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn standard_streams_stay_the_commands() {
    let mut observer = Observer::run(correlator("run"), plain("line_server.py plain"));
    let params = json!({"name": "echo", "_meta": {"traceparent": traceparent(1)}});
    let request = json!({"jsonrpc": "2.0", "id": "one", "method": "tools/call", "params": params});
    observer.process.write_line(&request.to_string());
    let reply: Value = serde_json::from_str(&observer.process.read_line()).unwrap();
    assert_eq!(reply["id"], "one");
    let report = observer.finish();
    assert!(report.exit.stdout.is_empty(), "{:?}", report.exit);
    report.has_calls(&[("tools/call", 1)]).every_call_has("id", "one").every_call_has("outcome", "ok");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn signals_are_passed_on() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let observer = Observer::run(correlator("run"), plain("await_signal.py"));
        assert_eq!(observer.process.read_line(), "ready");
        observer.process.signal(signal);
        observer.finish_with(40 + signal as i32);
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn an_ignored_sigchld_stays_ignored_and_hides_no_exit_code() {
    let command = correlator("run -- grep SigIgn /proc/self/status");
    let exit = Program::new("env").arg("--ignore-signal=CHLD").followed_by(command).run();
    let ignored =
        u64::from_str_radix(exit.has_code(0).stdout[0].trim_start_matches("SigIgn:\t"), 16).unwrap();
    assert_eq!(ignored >> (Signal::SIGCHLD as u32 - 1) & 1, 1);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_descriptor_that_the_command_closes_is_closed() {
    let script = r#"exec 4>&1 5<&0; { "$@" 3>&1 >/dev/null <&5 & } | { cat; echo ended >&4; }"#;
    let command = shell("echo written >&3; exec 3>&-; cat");
    let process = shell(script).followed_by(correlator("run")).wrapping(command).start();
    assert_eq!([process.read_line(), process.read_line()], ["written", "ended"]);
    process.finish().has_code(0);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn under_sudo_the_command_runs_as_the_invoking_user() {
    let path = "/some/virtualenv/bin:/usr/bin:/bin";
    let program = shell("id -u; id -g; id -G | grep -cw 0; echo $PATH");
    let report = observe(program.env("SUDO_UID", "65534").env("SUDO_GID", "65533").env("PATH", path));
    assert_eq!(report.exit.stdout, ["65534", "65533", "0", path]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn json_file_is_private() {
    let observer = Observer::run(correlator("run"), shell("echo ready; cat"));
    assert_eq!(observer.process.read_line(), "ready");
    assert_eq!(fs::metadata(observer.json_path()).unwrap().permissions().mode() & 0o777, 0o600);
    observer.finish();
}
