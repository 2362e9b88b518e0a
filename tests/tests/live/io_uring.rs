//! Each stream that is used through an io_uring is one gap, and no other use of a ring is any.

use std::fs;

use correlator_tests::{Cgroup, Observer, Program, Report, correlator, plain};
use serde_json::{Value, json};
use tempfile::TempDir;

fn user(way: &str) -> Program {
    plain("uring_user.py").arg(way)
}

/// Gives the program's pid too. It has set up its ring before the probes are there.
fn watched(program: Program, options: impl FnOnce(u32) -> String, pause: &str) -> (u32, Report) {
    let mut target = program.start();
    assert_eq!(target.read_line(), "ready");
    let pid = target.pid();
    let observer = Observer::watch(correlator(&format!("watch {}", options(pid))));
    target.write_line(pause);
    target.finish().has_code(0);
    (pid, observer.interrupt_with_gaps())
}

#[track_caller]
fn assert_gaps(report: &Report, what: &str, pid: u32, streams: usize) {
    let records = report.json.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let gaps =
        records.filter(|it| it["type"] == "gap").map(|it| json!([it["reason"], it["pid"], it["program"]]));
    report.check(what, gaps.collect(), vec![json!(["io_uring", pid, "python"]); streams]);
    report.check(what, &report.summary["unreadable_streams"], &streams.into());
}

#[track_caller]
fn assert_streams(ways: &[(&str, usize)]) {
    for &(way, streams) in ways {
        let (pid, report) = watched(user(way), |pid| format!("--pid {pid}"), "0");
        assert_gaps(&report, way, pid, streams);
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn each_kind_of_stream_is_one_gap() {
    assert_streams(&[("pipe", 1), ("unix", 1), ("both-ends", 2)]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn registered_files_are_followed() {
    assert_streams(&[("registered", 1), ("chain", 3)]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn every_way_to_move_bytes_counts() {
    assert_streams(&[("polling-thread", 1), ("zero-copy", 1), ("splice", 1), ("tee", 1)]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_ring_that_moves_no_stream_data_is_no_loss() {
    assert_streams(&[("idle", 0), ("files", 0), ("poll", 0), ("datagrams", 0), ("log", 0)]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_multishot_read_from_before_the_attach_keeps_its_process_in_doubt() {
    let directory = TempDir::new().unwrap();
    let recording = directory.path().join("recording.jsonl");
    let options = |pid| format!("--pid {pid} --record {}", recording.display());
    let (pid, report) = watched(user("multishot"), options, "2.6");
    assert_gaps(&report, "gaps", pid, 1);
    let reminders = fs::read_to_string(&recording).unwrap().matches("\"unseen\"").count();
    report.check("it is marked at first, and again after five seconds", reminders >= 2, true);
    let replayed = correlator("replay --json -").arg(&recording).run();
    assert!(
        replayed.stdout.iter().any(|line| line.contains(r#""reason":"io_uring""#)),
        "{}",
        replayed.stderr
    );
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_member_of_a_cgroup_is_named_and_a_bystander_is_not_reported() {
    let group = Cgroup::create("io-uring");
    let bystanders = ["pipe", "multishot", "chain"].map(|way| user(way).start());
    let mut target = group.containing(user("polling-thread")).start();
    assert_eq!(target.read_line(), "ready");
    let pid = target.pid();
    let observer = Observer::watch(correlator("watch --cgroup").arg(group.path()));
    bystanders.into_iter().for_each(|bystander| _ = bystander.finish().has_code(0));
    target.write_line("0");
    target.finish().has_code(0);
    assert_gaps(&observer.interrupt_with_gaps(), "gaps", pid, 1);
}
