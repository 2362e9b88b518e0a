//! With correlator stopped and its ring full, targets run on, and all that is lost is counted.

use correlator_tests::{Observer, Process, Report, correlator, plain};
use nix::sys::signal::Signal;
use serde_json::Value;

/// Returns the bytes of calls and replies that the order moved.
pub fn order(target: &mut Process, order: &str) -> u64 {
    target.write_line(order);
    target.read_line().parse().unwrap()
}

pub fn obedient() -> Process {
    let process = plain("obedient.py").start();
    assert_eq!(process.read_line(), "ready");
    process
}

/// Each target has opened its session, and the ring is small.
fn watched<const N: usize>() -> ([Process; N], Observer) {
    let mut targets = [(); N].map(|()| obedient());
    let pids = targets.iter().map(|target| format!(" --pid {}", target.pid())).collect::<String>();
    let mut observer = Observer::watch(correlator(&format!("watch --ring-size 256KiB {pids}")));
    targets.iter_mut().for_each(|target| _ = order(target, "initialize"));
    observer.wait_for_records(r#""type":"call""#, N);
    (targets, observer)
}

/// Stops correlator and fills its ring, while `meanwhile` runs.
fn blinded<T>(observer: &mut Observer, filler: &mut Process, meanwhile: impl FnOnce(&mut Process) -> T) -> T {
    observer.process.signal(Signal::SIGSTOP);
    order(filler, "calls 1 1000000");
    let result = meanwhile(filler);
    observer.process.signal(Signal::SIGCONT);
    observer.wait_for_records(&format!(r#""pid":{},"program":"python","bytes""#, filler.pid()), 2);
    result
}

fn gaps(report: &Report) -> impl Iterator<Item = Value> {
    report
        .json
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|it| it["type"] == "gap")
}

fn end<const N: usize>(targets: [Process; N], observer: Observer) -> Report {
    targets.into_iter().for_each(|target| _ = target.finish().has_code(0));
    observer.finish_with(0)
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn each_lost_byte_is_counted_against_its_stream_and_decoding_resumes() {
    let ([mut filler, mut victim, mut bystander], mut observer) = watched();
    let lost = blinded(&mut observer, &mut filler, |_| order(&mut victim, "calls 50 100"));
    for target in [&mut victim, &mut bystander] {
        order(target, "calls 3 100");
    }
    let pids = [victim.pid(), bystander.pid()];
    let report = end([filler, victim, bystander], observer);

    // The pipes that carry the orders lose bytes too, under another reason.
    let lost_by = |pid| {
        gaps(&report)
            .filter(|gap| gap["pid"] == pid && gap["reason"] == "dropped")
            .filter_map(|gap| gap["bytes"].as_u64())
            .sum::<u64>()
    };
    report.check("bytes lost by the victim and the bystander", pids.map(lost_by), [lost, 0]);
    let answered =
        |pid| report.calls.iter().filter(|call| call["client_pid"] == pid && call["outcome"] == "ok").count();
    report.check("their answered calls", pids.map(answered), [4, 4]);
    report.is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn lost_process_events_are_counted_and_the_process_is_described_later() {
    let ([mut target], mut observer) = watched();
    blinded(&mut observer, &mut target, |target| {
        order(target, "forks 400");
        order(target, "child");
        // A server that was still starting would lose events after the child has been found.
        order(target, "child settle");
    });
    order(&mut target, "child initialize");
    order(&mut target, "child stale");
    let report = end([target], observer);
    report.check("a gap says so", gaps(&report).any(|gap| gap["reason"] == "process_events_lost"), true);
    report.has_only("session_scoped_context", "suspected", 1);
    report.check("the program", report.findings[0]["program"].as_str(), Some("python"));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_full_kernel_map_is_counted_and_takes_entries_again() {
    let ([mut target, mut later], mut observer) = watched();
    blinded(&mut observer, &mut target, |target| order(target, "pipes 17000"));
    let lost = blinded(&mut observer, &mut later, |later| order(later, "calls 1 100"));
    let pid = later.pid();
    let report = end([target, later], observer);
    report.check("a gap says so", gaps(&report).any(|gap| gap["reason"] == "kernel_map_full"), true);
    let counted: u64 =
        gaps(&report).filter(|gap| gap["pid"] == pid).filter_map(|gap| gap["bytes"].as_u64()).sum();
    report.check("the later loss is counted", counted > lost, true);
    report.is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn lost_events_blind_only_their_own_process() {
    let mut targets = [obedient(), obedient()];
    let directory = tempfile::TempDir::new().unwrap();
    let recording = directory.path().join("recording");
    let watch = correlator_tests::watch(&targets).args("--ring-size 256KiB --record").arg(&recording);
    let mut observer = Observer::watch(watch);
    targets.iter_mut().for_each(|target| _ = order(target, "initialize"));
    observer.wait_for_records(r#""type":"call""#, 2);
    blinded(&mut observer, &mut targets[0], |forker| order(forker, "forks 400"));
    let [forker, bystander] = targets.each_ref().map(Process::pid);
    let report = end(targets, observer);

    let lost: Vec<_> = gaps(&report).filter(|gap| gap["reason"] == "process_events_lost").collect();
    report.check(
        "each gap names its process",
        !lost.is_empty() && lost.iter().all(|gap| gap["pid"].is_u64()),
        true,
    );
    // The recording has what the rules were told.
    let lines = std::fs::read_to_string(recording).unwrap();
    let entries: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let is_unseen = |pid| entries.iter().any(|entry| entry["type"] == "unseen" && entry["pid"] == pid);
    report.check("who is in doubt", [forker, bystander].map(is_unseen), [true, false]);
    report.check("the host is", entries.iter().any(|entry| entry["type"] == "blind"), false);
    let exits = entries.iter().filter(|entry| entry["type"] == "exited").count();
    report.check("every lost exit is made up for", exits >= 400, true);
}
