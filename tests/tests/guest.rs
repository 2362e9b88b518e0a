//! Tests that observe a whole machine, and so run only in the guests of `cargo xtask vm`.

use std::fs;

use correlator_tests::{Cgroup, Observer, correlator, plain};

fn assert_in_guest() {
    let arguments = fs::read_to_string("/proc/cmdline").unwrap();
    assert!(
        arguments.contains("correlator_guest=1"),
        "this test observes every process: run `cargo xtask vm`"
    );
}

#[test]
#[ignore = "observes the whole machine: cargo xtask vm"]
fn root_cgroup_covers_every_process() {
    assert_in_guest();
    let earlier = plain("client.py pipe pause initialize call").start();
    assert_eq!(earlier.read_line(), "paused");
    let observer = Observer::watch(correlator("watch --cgroup /sys/fs/cgroup"));
    earlier.finish().has_code(0);
    let group = Cgroup::create("below-root");
    group.containing(plain("client.py pipe initialize stale stale")).run().has_code(0);
    let report = observer.interrupt();
    report.has_calls(&[("initialize", 2), ("tools/call", 3)]).every_call_has("outcome", "ok");
    report.has_only("session_scoped_context", "suspected", 2);
}
