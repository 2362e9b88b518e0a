//! Capabilities in place of root: the least set works, and no smaller one does.

use correlator_tests::{Certificates, Cgroup, Sdk, Unprivileged, kernel_version, plain, python, shell};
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

/// Those of the packaged unit that correlator keeps on this kernel.
fn capabilities_for_tls() -> Vec<&'static str> {
    let unit = include_str!("../../../packaging/correlator.service");
    let granted = unit.lines().find_map(|line| line.strip_prefix("AmbientCapabilities=")).unwrap();
    granted.split(' ').filter(|&name| name != "CAP_SYS_ADMIN" || kernel_version() < (6, 10)).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Library {
    InPlace,
    /// As after an upgrade of OpenSSL.
    Deleted,
}

/// What correlator says of one call that root's process makes over TLS.
fn watch_tls(nobody: &Unprivileged, capabilities: &[&str], library: Library) -> String {
    let certificates = Certificates::make();
    let server = certificates.given_to(python(Sdk::New, "tls/server.py")).start();
    let client = python(Sdk::New, &format!("tls/client.py {} pause connect call", server.read_line()));
    let copies = tempfile::TempDir::new().unwrap();
    if library == Library::Deleted {
        let script = r#"cp "$(LD_TRACE_LOADED_OBJECTS=1 openssl | awk '/libssl/ { print $3 }')" "$1""#;
        shell(script).arg(copies.path()).run().has_code(0);
    }
    let client = certificates.given_to(client).env("LD_LIBRARY_PATH", copies.path()).start();
    assert_eq!(client.read_line(), "paused");
    drop(copies);
    let mut observer = nobody.correlator(capabilities, &format!("watch --pid {}", client.pid())).start();
    observer.wait_until_it_says("watching");
    client.finish().has_code(0);
    observer.finish().has_code(0).stderr.clone()
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn the_units_capabilities_read_another_users_tls() {
    let said = watch_tls(&Unprivileged::install(), &capabilities_for_tls(), Library::Deleted);
    assert!(said.contains("1 call seen") && !said.contains("CAP_"), "{said}");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn each_capability_for_tls_is_needed_and_named() {
    let (nobody, all) = (Unprivileged::install(), capabilities_for_tls());
    let is_implied = |name| name == "CAP_CHECKPOINT_RESTORE" && all.contains(&"CAP_SYS_ADMIN");
    for &lacking in all.iter().filter(|&&name| !LEAST.contains(&name) && !is_implied(name)) {
        let rest: Vec<_> = all.iter().copied().filter(|&name| name != lacking).collect();
        let said = watch_tls(&nobody, &rest, Library::Deleted);
        let expected = ["0 calls seen", "1 stream unreadable", lacking];
        assert!(expected.iter().all(|words| said.contains(words)), "without {lacking}:\n{said}");
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn what_is_said_of_tls_without_a_capability_is_true() {
    let nobody = Unprivileged::install();
    let mut held = capabilities_for_tls();
    held.retain(|&name| name != "CAP_CHECKPOINT_RESTORE");
    let said = watch_tls(&nobody, &held, Library::InPlace);
    assert!(said.contains("1 call seen") && !said.contains("to read TLS"), "{said}");
    let said = nobody.correlator(&LEAST, "run -- true").run().stderr;
    assert_eq!(said.contains("not permitted"), kernel_version() < (6, 10), "{said}");
}
