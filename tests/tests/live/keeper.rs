//! The process that parses the wire and listens has no privilege. Only its keeper has.

use std::{fs, net::TcpStream, path::PathBuf};

use correlator_tests::{Cgroup, Observer, Process, Unprivileged, correlator, plain, shell};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

const UNUSED_ID: u32 = 65529;
const NOBODY: u32 = 65534;
const GATE: &str = "127.0.0.1:0 --otlp-endpoint http://127.0.0.1:1";

fn entries(directory: String) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path())
}

/// What differs from this, in any thread.
fn privileges(pid: u32, id: u32) -> Vec<String> {
    let ids = format!("{id}\t{id}\t{id}\t{id}");
    let none = "0000000000000000";
    let expected = [("Uid", &*ids), ("Gid", &ids), ("Groups", ""), ("CapPrm", none), ("CapEff", none)];
    let statuses =
        entries(format!("/proc/{pid}/task")).filter_map(|it| fs::read_to_string(it.join("status")).ok());
    let lines: Vec<String> =
        statuses.flat_map(|it| it.lines().map(String::from).collect::<Vec<_>>()).collect();
    assert!(lines.iter().filter(|line| line.starts_with("CapPrm")).count() > 1, "it has but one thread");
    let differs = |line: &String| {
        let (name, value) = line.split_once(':').unwrap();
        expected.iter().any(|&(known, wanted)| known == name && value.trim() != wanted)
    };
    lines.into_iter().filter(differs).collect()
}

/// What the descriptors of a process name.
fn held_by(pid: u32) -> Vec<String> {
    entries(format!("/proc/{pid}/fd"))
        .filter_map(|it| Some(fs::read_link(it).ok()?.display().to_string()))
        .collect()
}

#[track_caller]
fn assert_is_split(observer: &Process, id: u32) {
    assert_eq!(privileges(observer.pid(), id), [""; 0]);
    for thread in entries(format!("/proc/{}/task", observer.pid())) {
        assert!(fs::read_to_string(thread.join("status")).unwrap().contains("NoNewPrivs:\t1"));
    }
    let (own, keepers) = (held_by(observer.pid()), held_by(observer.keeper()));
    let count = |held: &[String], kind: &str| held.iter().filter(|it| it.contains(kind)).count();
    assert_eq!(
        [count(&own, "bpf-prog"), count(&own, "bpf_link"), count(&own, "bpf-map")],
        [0, 0, 6],
        "{own:?}"
    );
    assert!(count(&keepers, "bpf_link") > 0, "{keepers:?}");
    // The kernel gives these files to root once a process is closed to others of its own user.
    let owner =
        std::os::unix::fs::MetadataExt::uid(&fs::metadata(format!("/proc/{}/mem", observer.pid())).unwrap());
    assert_eq!(owner, 0);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn watch_as_root_parses_and_listens_without_root() {
    let group = Cgroup::create("split");
    let mut observer =
        Observer::watch(correlator(&format!("watch --gate {GATE} --cgroup")).arg(group.path()));
    observer.process.wait_until_it_says("watching");
    assert_is_split(&observer.process, UNUSED_ID);
    group.containing(plain("client.py pipe initialize call")).run().has_code(0);
    observer.interrupt().has_calls(&[("initialize", 1), ("tools/call", 1)]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn watch_with_capabilities_leaves_them_all_to_the_keeper() {
    let (nobody, group) = (Unprivileged::install(), Cgroup::create("split-capabilities"));
    let capabilities = ["CAP_BPF", "CAP_PERFMON", "CAP_SYS_PTRACE", "CAP_DAC_READ_SEARCH"];
    let mut observer = nobody.correlator(&capabilities, "watch --json - --cgroup").arg(group.path()).start();
    observer.wait_until_it_says("watching");
    assert_is_split(&observer, NOBODY);
    observer.signal(Signal::SIGTERM);
    observer.finish().has_code(0);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn run_gives_up_root_and_its_command_does_not() {
    let mut observer =
        Observer::run(correlator("run"), shell("id -u; grep NoNewPrivs /proc/self/status; read line"));
    assert_eq!([observer.process.read_line(), observer.process.read_line()], ["0", "NoNewPrivs:\t0"]);
    let pid = observer.process.pid();
    observer.process.wait_for("the demotion", || privileges(pid, UNUSED_ID).is_empty().then_some(()));
    observer.process.write_line("");
    observer.finish();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn gate_as_root_listens_without_root() {
    let mut gate = correlator(&format!("gate --listen {GATE}")).start();
    TcpStream::connect(gate.wait_until_it_says("the gate listens on ")).unwrap();
    assert_eq!(privileges(gate.pid(), UNUSED_ID), [""; 0]);
    gate.signal(Signal::SIGTERM);
    gate.finish().has_code(0);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn neither_process_goes_on_without_the_other() {
    let group = Cgroup::create("orphans");
    let start = || {
        let mut observer = correlator("watch --cgroup").arg(group.path()).start();
        observer.wait_until_it_says("watching");
        observer
    };
    let observer = start();
    kill(Pid::from_raw(observer.keeper().cast_signed()), Signal::SIGKILL).unwrap();
    let exit = observer.finish();
    assert!(exit.has_code(125).stderr.contains("privileged process has ended"), "{exit:?}");
    assert!(exit.stderr.contains("0 calls seen"), "it still gives its summary: {exit:?}");

    let (observer, mut bystander) = (start(), shell("read line").start());
    let descriptors = format!("/proc/{}/fd", observer.keeper());
    observer.signal(Signal::SIGKILL);
    bystander.wait_for("the keeper's end", || {
        fs::read_dir(&descriptors).map_or(true, |it| it.count() == 0).then_some(())
    });
}
