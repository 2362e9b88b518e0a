//! A write to a pipe is copied once for both ends, and each end is still credited with just what it moved.

use std::collections::BTreeMap;

use correlator_tests::{Observer, Process, Program, Report, correlator, observe, plain, traceparent};
use nix::sys::signal::Signal;
use tempfile::TempDir;

/// Processes on one FIFO, each named by a letter. Those with capitals are the targets.
struct Fifo {
    ends: BTreeMap<char, Process>,
    names: BTreeMap<u64, char>,
    _directory: TempDir,
}

impl Fifo {
    fn with(names: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let path = directory.path().join("fifo");
        Program::new("mkfifo").arg(&path).run().has_code(0);
        let start = |name| (name, plain("pipe_end.py").arg(&path).start());
        let ends: BTreeMap<_, _> = names.chars().map(start).collect();
        ends.values().for_each(|end| assert_eq!(end.read_line(), "ready"));
        let names = ends.iter().map(|(&name, end)| (end.pid().into(), name)).collect();
        Self { ends, names, _directory: directory }
    }

    fn watch(&self, options: &str) -> Observer {
        let targets = self.ends.iter().filter(|(name, _)| name.is_uppercase());
        let pids: String = targets.map(|(_, end)| format!(" --pid {}", end.pid())).collect();
        Observer::watch(correlator(&format!("watch {options}{pids}")))
    }

    /// Steps are parted by commas. The orders of a step, joined by `&`, are carried out at the same time.
    fn play(&mut self, steps: &str) {
        for step in steps.split(", ") {
            let orders = step.split(" & ").map(|order| (order.chars().next().unwrap(), &order[2..]));
            orders.clone().for_each(|(name, order)| self.ends.get_mut(&name).unwrap().write_line(order));
            orders.for_each(|(name, _)| assert_eq!(self.ends[&name].read_line(), "done"));
        }
    }

    /// After these three requests, the probes know both ends, and have shared a write.
    fn warm_up(&mut self) {
        (1..=3).for_each(|id| self.play(&format!("W write {id} 512, R read 512")));
    }

    fn name(&self, pid: &serde_json::Value) -> char {
        pid.as_u64().map_or('-', |pid| self.names[&pid])
    }

    /// The calls after the warm-up are each given as the writer, the id and the reader, with `-` for an unseen end.
    #[track_caller]
    fn expect(&self, report: &Report, expected: &str) {
        let mut seen = Vec::new();
        for call in &report.calls {
            let id = call["id"].as_u64().unwrap() as u8;
            report.check("the context", call["traceparent"].as_str(), Some(&traceparent(id)));
            seen.push((
                id,
                format!("{}{id}{}", self.name(&call["client_pid"]), self.name(&call["server_pid"])),
            ));
        }
        seen.sort();
        let seen: Vec<_> = seen.into_iter().map(|(_, call)| call).collect();
        report.check("the ends of each call", seen.join(" "), format!("W1R W2R W3R {expected}"));
    }
}

#[track_caller]
fn assert_calls(names: &str, steps: &str, expected: &str) {
    let mut fifo = Fifo::with(names);
    let observer = fifo.watch("");
    fifo.warm_up();
    fifo.play(steps);
    fifo.expect(&observer.interrupt(), expected);
}

/// Plays the steps while correlator is stopped, with 240 KiB of ring for them.
fn stalled(names: &str, steps: &str) -> (Fifo, Observer) {
    let mut fifo = Fifo::with(names);
    let observer = fifo.watch("--ring-size 256KiB");
    fifo.warm_up();
    observer.process.signal(Signal::SIGSTOP);
    fifo.play(steps);
    observer.process.signal(Signal::SIGCONT);
    (fifo, observer)
}

#[track_caller]
fn interrupt_with_loss(observer: Observer, lost_bytes: u64) -> Report {
    observer.process.signal(Signal::SIGINT);
    let report = observer.finish_with(0);
    report.check("lost bytes", &report.summary["lost_bytes"], &lost_bytes.into());
    report
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_ring_with_room_for_one_copy_loses_nothing() {
    let steps = "W write 4 60000, R read 60000, W write 5 60000, R read 100, R read 8092, R read 51808, \
                 W write 6 60000, R read 60000";
    let (fifo, observer) = stalled("WR", steps);
    fifo.expect(&observer.interrupt(), "W4R W5R W6R");
}

/// The pipe holds 64 KiB, so the write cannot return until more than half of it has been read.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_write_that_is_read_before_it_returns_is_copied_once() {
    let mut fifo = Fifo::with("WR");
    let observer = fifo.watch("--ring-size 256KiB");
    fifo.warm_up();
    observer.process.signal(Signal::SIGSTOP);
    fifo.play("W write 4 140000 & R read 131072, R read 8928");
    observer.process.signal(Signal::SIGCONT);
    fifo.expect(&observer.interrupt(), "W4R");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn large_writes_of_any_size_have_both_ends() {
    let sizes = [65_536, 65_537, 1_000_000, 4 << 20, 8 << 20, (8 << 20) + 1, 512];
    let steps: Vec<_> =
        (4..).zip(sizes).map(|(id, size)| format!("W write {id} {size} & R read {size}")).collect();
    assert_calls("WR", &steps.join(", "), "W4R W5R W6R W7R W8R W9R W10R");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn writes_that_queue_or_outlast_a_resize_have_both_ends() {
    let steps = "W write 4 512, W write 5 512, R read 700, W write 6 4096, R read 4420, W write 7 512, R read 512, \
                 W write 8 512, W resize 131072, R read 512, W write 9 512, R read 512, W write 10 512, R read 512";
    assert_calls("WR", steps, "W4R W5R W6R W7R W8R W9R W10R");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_writer_that_is_no_target_is_not_taken_for_one() {
    let steps = "w write 4 512, R read 512, W write 5 512, R read 512, \
                 w write 6 512, W write 7 512, R read 512, R read 512, \
                 W write 8 512, w write 9 512, R read 512, R read 512, \
                 W write 10 4096, R read 4096, w write 11 4096, R read 4096, W write 12 4096, R read 4096";
    assert_calls("WRw", steps, "-4R W5R -6R W7R W8R -9R W10R -11R W12R");
}

/// In the second half, the counts of both ends agree, and their bytes do not.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_reader_that_is_no_target_is_not_taken_for_one() {
    let steps = "W write 4 512, r read 512, W write 5 512, R read 512, W write 6 512, R read 512, \
                 W write 7 512, r read 512, w write 8 512, R read 512";
    assert_calls("WRwr", steps, "W4- W5R W6R W7- -8R");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn several_targets_at_each_end_are_told_apart() {
    let steps = "W write 4 512, S read 512, X write 5 512, R read 512, X write 6 512, R read 512, \
                 W write 7 512, X write 8 512, S read 512, R read 512";
    assert_calls("WRXS", steps, "W4S X5R X6R W7S X8R");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn writers_that_race_each_other_and_the_reader_keep_their_own_requests() {
    const EACH: u64 = 1000;
    for size in [512, 4096] {
        let mut fifo = Fifo::with("WXwR");
        let observer = fifo.watch("");
        let writes = [('W', 1), ('X', 2), ('w', 3)]
            .map(|(name, block)| format!("{name} write-many {} {EACH} {size}", block * EACH));
        fifo.play(&format!("{} & R read {}", writes.join(" & "), 3 * EACH * size));
        let report = observer.interrupt();
        let mut counts = BTreeMap::new();
        for call in &report.calls {
            let ends = (fifo.name(&call["client_pid"]), fifo.name(&call["server_pid"]));
            *counts.entry((call["id"].as_u64().unwrap() / EACH, ends)).or_insert(0) += 1;
        }
        let expected = [(1, ('W', 'R')), (2, ('X', 'R')), (3, ('-', 'R'))].map(|key| (key, EACH));
        assert_eq!(counts, expected.into(), "requests of {size} bytes");
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn writers_that_race_for_the_start_of_a_pipe_are_both_seen() {
    observe(plain("first_writes.py").arg("900")).has_calls(&[("tools/call", 1800)]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn bytes_from_before_the_attach_shift_nothing() {
    let mut fifo = Fifo::with("WR");
    fifo.play("W write 9 512");
    let observer = fifo.watch("");
    (1..=4).for_each(|id| fifo.play(&format!("W write {id} 512, R read 512")));
    fifo.play("R read 512");
    fifo.expect(&observer.interrupt(), "W4R -9R");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_write_is_still_read_after_its_writer_has_gone() {
    let mut fifo = Fifo::with("WR");
    let observer = fifo.watch("");
    fifo.warm_up();
    fifo.play("W write 4 512");
    fifo.ends.remove(&'W').unwrap().finish().has_code(0);
    fifo.play("R read 512");
    fifo.expect(&observer.interrupt(), "W4R");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_write_that_the_ring_drops_is_copied_by_its_reader_or_counted() {
    let fill = "W write 4 60000, R read 60000, W write 5 60000, R read 60000, W write 6 60000, R read 60000, \
                W write 7 50000, R read 50000, W write 8 16000";
    let (mut fifo, mut observer) = stalled("WR", &format!("{fill}, R read 16000, W write 9 512"));
    observer.wait_for_records(r#""reason":"dropped""#, 2);
    fifo.play("R read 512, W write 10 512, R read 512");
    observer.process.signal(Signal::SIGINT);
    let report = observer.finish_with(0);
    fifo.expect(&report, "W4R W5R W6R W7R W8- -9R W10R");
    report.check("lost bytes", &report.summary["lost_bytes"], &16_512.into());
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn spliced_bytes_are_counted_at_the_end_that_spliced_them() {
    let mut fifo = Fifo::with("WR");
    let observer = fifo.watch("");
    fifo.warm_up();
    fifo.play("W write 4 512, R splice-out 512, W write 5 512, R read 512");
    fifo.play("W splice-in 100, R read 100, W write 6 512, R read 512");
    fifo.expect(&interrupt_with_loss(observer, 612), "W4- W5R W6R");
}

/// The pipe holds the writer's own page, so the reader gets another request than was written.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn each_end_of_a_vmsplice_is_credited_with_its_own_bytes() {
    assert_calls("WR", "W lend 4 512, R read 512, W write 5 512, R read 512", "W4R W5R");
    assert_calls("WR", "W lend 4 512, W alter 5 512, R read 512, W write 6 512, R read 512", "W4- -5R W6R");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn bytes_that_tee_puts_in_a_pipe_are_counted() {
    let mut fifo = Fifo::with("WR");
    let observer = fifo.watch("");
    fifo.warm_up();
    fifo.play("W tee-in 100, R read 100, W write 4 512, R read 512");
    fifo.expect(&interrupt_with_loss(observer, 100), "W4R");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_muted_pipe_still_gives_both_ends_of_its_messages() {
    let mut fifo = Fifo::with("WR");
    let observer = fifo.watch("");
    (0..100).for_each(|_| fifo.play("W noise 60000, R read 60000"));
    fifo.warm_up();
    fifo.play("W write 4 512, R read 512");
    observer.process.signal(Signal::SIGINT);
    fifo.expect(&observer.finish_with(0), "W4R");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn logs_and_the_closing_of_files_take_no_room_in_the_ring() {
    let logs = ["W log 60000, r read 60000"; 6].join(", ");
    let (fifo, observer) = stalled("WRr", &format!("{logs}, W churn 20000, W write 4 512, R read 512"));
    let report = observer.interrupt();
    report.check("lost events", &report.summary["lost_events"], &0.into());
    fifo.expect(&report, "W4R");
}
