//! Capabilities in place of root: the least set works, and no smaller one does.

use correlator_tests::{Cgroup, Unprivileged, plain, shell};
use nix::sys::signal::Signal;

const LEAST: [&str; 2] = ["CAP_BPF", "CAP_PERFMON"];

#[test]
#[ignore = "needs root: cargo xtask test"]
fn two_capabilities_observe_another_users_processes() {
    let (nobody, group) = (Unprivileged::install(), Cgroup::create("unprivileged"));
    let tree = plain("client.py pipe pause initialize call").start();
    assert_eq!(tree.read_line(), "paused");
    let arguments = format!("watch --json - --pid {} --cgroup", tree.pid());
    let observer = nobody.correlator(&LEAST, &arguments).arg(group.path()).start();
    assert!(observer.read_line().contains(r#""type":"start""#));
    tree.finish().has_code(0);
    group.containing(plain("client.py pipe initialize call call")).run().has_code(0);
    observer.signal(Signal::SIGTERM);
    let exit = observer.finish();
    assert!(exit.has_code(0).stderr.contains("5 calls seen, 5 with context; 0 bytes lost"), "{exit:?}");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn missing_capabilities_are_named() {
    let nobody = Unprivileged::install();
    for (held, missing) in
        [(&LEAST[..1], "CAP_PERFMON"), (&LEAST[1..], "CAP_BPF"), (&[], "CAP_PERFMON and CAP_BPF")]
    {
        let exit = nobody.correlator(held, "run -- echo started").run();
        assert!(exit.has_code(125).stdout.is_empty(), "{exit:?}");
        assert!(exit.stderr.contains(&format!("grant {missing}, or")), "{exit:?}");
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn the_command_inherits_no_capability() {
    let nobody = Unprivileged::install();
    let sets = shell("grep -E '^Cap(Inh|Prm|Eff|Amb)' /proc/self/status | cut -f 2");
    let exit = nobody.correlator(&LEAST, "run").wrapping(sets).run();
    assert_eq!(exit.has_code(0).stdout, ["0000000000000000"; 4]);
}
