//! Tests that observe a whole machine or need a certain kernel, and so run only in the guests of `cargo xtask vm`.

use correlator_tests::{Cgroup, Observer, assert_in_guest, correlator, plain};
use serde_json::Value;

#[test]
#[ignore = "takes a whole machine: cargo xtask vm"]
fn root_cgroup_covers_every_process() {
    assert_in_guest();
    let earlier = plain("client.py pipe pause initialize call").start();
    assert_eq!(earlier.read_line(), "paused");
    let observer = Observer::watch(correlator("watch --cgroup /sys/fs/cgroup"));
    earlier.finish().has_code(0);
    let group = Cgroup::create("below-root");
    group.containing(plain("client.py pipe initialize call call")).run().has_code(0);
    let report = observer.interrupt();
    report.has_calls(&[("initialize", 2), ("tools/call", 3)]).every_call_has("outcome", "ok").is_quiet();
}

#[test]
#[ignore = "takes a whole machine: cargo xtask vm"]
fn records_follow_a_step_of_the_clock() {
    assert_in_guest();
    let set_clock = |days: &str| _ = plain("step_clock.py").arg(days).run().has_code(0);
    let mut client = plain("client.py pipe pause call pause call").start();
    client.read_line();
    let mut observer = Observer::watch(correlator(&format!("watch --pid {}", client.pid())));
    client.write_line("");
    observer.wait_for_records("tools/call", 1);
    set_clock("1461");
    client.finish().has_code(0);
    let report = observer.finish();
    set_clock("-1461");
    let year = |call: &Value| call["start"].as_str().unwrap()[..4].parse::<u32>().unwrap();
    report.check("the year of the second call", year(&report.calls[1]), year(&report.calls[0]) + 4);
}

#[test]
#[ignore = "needs Linux 5.10: cargo xtask vm"]
fn a_kernel_that_lacks_features_is_refused_with_their_names() {
    assert_in_guest();
    let lack = "lacks bpf_get_current_task_btf, attach cookies, bpf_loop, atomic instructions";
    let run = correlator("run -- echo started").run();
    assert!(run.has_code(125).stderr.contains(lack) && run.stdout.is_empty(), "{run:?}");
    let doctor = correlator("doctor").run();
    let verdict = &doctor.has_code(125).stdout[0];
    assert!(verdict.starts_with("failed  kernel") && verdict.ends_with(lack), "{doctor:?}");
}
