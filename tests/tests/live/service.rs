//! `watch` under a service manager.

use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use correlator_tests::{Cgroup, Observer, Process, correlator, plain};
use nix::sys::signal::Signal;
use tempfile::TempDir;

/// The client starts only after so many renewals, so no race decides the test.
fn call_in(group: &Cgroup, observer: &mut Process, renewals: usize) {
    observer.wait_until_it_repeats("was made anew", renewals);
    group.containing(plain("client.py pipe initialize call")).run().has_code(0);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn cgroup_that_is_made_anew_is_picked_up_again() {
    let slice = Cgroup::create("slice");
    let service = slice.create_child("service");
    let mut observer = Observer::watch(correlator("watch --cgroup").arg(service.path()));
    call_in(&service, &mut observer.process, 0);

    drop(service);
    let service = slice.create_child("service");
    call_in(&service, &mut observer.process, 1);

    drop((service, slice));
    let slice = Cgroup::create("slice");
    let (service, other) = (slice.create_child("service"), slice.create_child("other"));
    call_in(&service, &mut observer.process, 2);
    call_in(&other, &mut observer.process, 2);

    observer.interrupt().has_calls(&[("initialize", 3), ("tools/call", 3)]).is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn ready_means_that_nothing_more_is_missed() {
    let (directory, group) = (TempDir::new().unwrap(), Cgroup::create("ready"));
    let path = directory.path().join("notify");
    let manager = UnixDatagram::bind(&path).unwrap();
    manager.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    let mut agent = group.containing(plain("client.py pipe pause initialize call")).start();
    assert_eq!(agent.read_line(), "paused");
    let observer = correlator("watch --cgroup").arg(group.path()).env("NOTIFY_SOCKET", &path).start();

    let mut message = [0; 64];
    let length = manager.recv(&mut message).expect("correlator never said that it is ready");
    agent.write_line("");
    assert_eq!(&message[..length], b"READY=1\n");
    agent.finish().has_code(0);
    observer.signal(Signal::SIGTERM);
    let exit = observer.finish();
    assert!(exit.has_code(0).stderr.contains("2 calls seen"), "{exit:?}");
}
