//! `sendmmsg`, `recvmmsg` and `vmsplice` are read like any other call.

use correlator_tests::{Observer, Process, correlator, observe, plain};
use nix::libc::MSG_TRUNC;

use crate::capture::exchange;

#[test]
#[ignore = "needs root: cargo xtask test"]
fn batches_of_messages() {
    exchange("unix", "--style batches");
    exchange("tcp4", "--style batches --size 100000");
}

/// A Unix socket takes far less than this at once.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_batch_that_is_sent_only_in_part() {
    exchange("unix", "--style batches --size 1048576");
}

/// One `recvmmsg` of the client gets three short messages, and then the end of the stream. Also gives their bytes.
fn one_batch(flags: i32) -> (Process, Observer, u64) {
    let server = plain("batch_ends.py serve").start();
    let client = plain(&format!("batch_ends.py ask {} {flags}", server.read_line()));
    let observer = Observer::run(correlator("run"), client);
    let bytes = observer.process.read_line().parse().unwrap();
    (server, observer, bytes)
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn short_messages_and_the_end_of_the_stream_in_one_batch() {
    let (server, mut observer, _) = one_batch(0);
    // The client still has its socket open.
    observer.wait_for_records(r#""outcome":"unanswered""#, 1);
    observer.finish().has_calls_by("outcome", &[("ok", 1), ("unanswered", 1)]);
    server.finish().has_code(0);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_batch_that_is_thrown_away_is_an_exact_loss() {
    let (server, observer, bytes) = one_batch(MSG_TRUNC);
    let report = observer.finish_with(0);
    report.check("lost bytes", &report.summary["lost_bytes"], &bytes.into());
    report.has_calls_by("outcome", &[("unanswered", 2)]);
    server.finish().has_code(0);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn batches_of_datagrams_are_ignored() {
    let report = observe(plain("batch_ends.py datagrams"));
    report.has_calls(&[]).check("datagrams", report.exit.stdout.join(""), "2".into());
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn vmsplice_at_both_ends() {
    exchange("pipe", "--style lending");
    exchange("pipe", "--style lending --size 300000");
}
