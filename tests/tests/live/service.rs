//! `watch` under a service manager.

use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use correlator_tests::{Cgroup, Observer, Program, correlator, plain, shell};
use nix::sys::signal::Signal;
use tempfile::TempDir;

fn call_in(group: &Cgroup) {
    group.containing(plain("client.py pipe initialize call")).run().has_code(0);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn cgroup_that_is_made_anew_is_seen_from_its_first_call() {
    let slice = Cgroup::create("slice");
    let service = slice.create_child("service");
    let observer = Observer::watch(correlator("watch --cgroup").arg(service.path()));
    call_in(&service);

    // All this happens before correlator can look.
    let (_slice, _other, service) = observer.process.while_stopped(|| {
        drop(service);
        call_in(&slice.create_child("service").create_child("below"));
        drop(slice);
        let slice = Cgroup::create("slice");
        let (service, other) = (slice.create_child("service"), slice.create_child("service2"));
        [&service, &other, &slice].into_iter().for_each(call_in);
        (slice, other, service)
    });
    call_in(&service);

    let report = observer.interrupt();
    report.has_calls(&[("initialize", 4), ("tools/call", 4)]).is_quiet();
    report.check("gaps", &report.summary["gaps"], &serde_json::json!({}));
}

/// As in a container, correlator sees only a part of the hierarchy.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn cgroup_that_is_made_anew_in_a_mounted_part_is_seen_from_its_first_call() {
    let (part, mount) = (Cgroup::create("part"), TempDir::new().unwrap());
    let service = part.create_child("service");
    let script =
        shell(r#"mount --bind "$1" "$2" && shift 2 && exec "$@""#).arg(part.path()).arg(mount.path());
    let watch = correlator("watch --fail-on confirmed --cgroup").arg(mount.path().join("service"));
    let observer =
        Observer::watch(Program::new("unshare").arg("--mount").followed_by(script).followed_by(watch));
    observer.process.while_stopped(|| {
        drop(service);
        let service = part.create_child("service");
        call_in(&service);
        call_in(&part.create_child("other").create_child("service"));
    });
    observer.interrupt().has_calls(&[("initialize", 1), ("tools/call", 1)]);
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
