//! `watch`: which processes are observed, and how it ends.

use correlator_tests::{Cgroup, Observer, Process, Program, correlator, plain, sequence};
use nix::sys::signal::Signal;

fn client(steps: &str) -> Program {
    plain(&format!("client.py pipe {steps}"))
}

/// Starts a program and waits for its `pause` step.
fn paused(program: Program) -> Process {
    let process = program.start();
    assert_eq!(process.read_line(), "paused");
    process
}

fn watch_pid(process: &Process) -> Program {
    correlator(&format!("watch --pid {}", process.pid()))
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn pid_covers_existing_and_future_descendants() {
    let parent = paused(sequence([client("initialize call pause call call"), client("initialize call")]));
    let observer = Observer::watch(watch_pid(&parent));
    parent.finish().has_code(0);
    let report = observer.finish();
    report.has_calls(&[("initialize", 1), ("tools/call", 3)]).every_call_has("outcome", "ok").is_quiet();
    assert!(report.calls.iter().all(|call| call["client_pid"].is_u64() && call["server_pid"].is_u64()));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn pid_joins_an_http_session_on_an_open_connection() {
    let target = paused(plain("client.py http initialize call pause call call"));
    let observer = Observer::watch(watch_pid(&target));
    target.finish().has_code(0);
    observer.finish().has_calls(&[("tools/call", 2)]).every_call_has("outcome", "ok").is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn cgroup_covers_its_sub_groups_and_nothing_else() {
    let outer = Cgroup::create("nested");
    let watched = outer.create_child("watched");
    let below = watched.create_child("below");
    let observer = Observer::watch(correlator("watch --cgroup").arg(watched.path()));
    watched.containing(client("initialize call")).run().has_code(0);
    below.containing(client("initialize call call")).run().has_code(0);
    outer.containing(client("initialize stale")).run().has_code(0);
    observer.interrupt().has_calls(&[("initialize", 2), ("tools/call", 3)]).is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn pids_and_cgroups_mix() {
    let group = Cgroup::create("mixed");
    let first = paused(client("pause initialize call"));
    let second = paused(client("pause initialize call call"));
    let targets = watch_pid(&first).args(&format!("--pid {} --cgroup", second.pid())).arg(group.path());
    let observer = Observer::watch(targets);
    group.containing(client("initialize call call call call")).run().has_code(0);
    first.finish().has_code(0);
    second.finish().has_code(0);
    observer.interrupt().has_calls(&[("initialize", 3), ("tools/call", 7)]).is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn process_outside_the_target_yields_nothing() {
    let target = paused(client("pause initialize call"));
    let target_pid = target.pid();
    let observer = Observer::watch(watch_pid(&target));
    client("initialize stale stale").run().has_code(0);
    plain("client.py http initialize stale stale").run().has_code(0);
    target.finish().has_code(0);
    let report = observer.finish();
    report
        .has_calls(&[("initialize", 1), ("tools/call", 1)])
        .every_call_has("client_pid", target_pid)
        .is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn signal_flushes_open_calls_and_findings() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let mut target = paused(client("pause initialize hang stale pause"));
        let observer = Observer::watch(watch_pid(&target));
        target.write_line("");
        assert_eq!(target.read_line(), "paused");
        observer.process.signal(signal);
        let report = observer.finish();
        report.has_calls_by("outcome", &[("ok", 2), ("unanswered", 1)]);
        report.has_only("session_scoped_context", "suspected", 1);
        target.finish().has_code(0);
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn full_ring_loses_bytes_openly_and_never_blocks_the_target() {
    let target = paused(client("pause initialize call call --size 4000000"));
    let observer = Observer::watch(watch_pid(&target).args("--ring-size 1MiB --fail-on confirmed"));
    observer.process.signal(Signal::SIGSTOP);
    target.finish().has_code(0);
    observer.process.signal(Signal::SIGCONT);
    let report = observer.finish_with(4);
    report.check("bytes were lost", report.summary["lost_bytes"].as_u64() > Some(0), true);
    report.has_findings(&[]);
}
