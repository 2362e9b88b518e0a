//! `watch` on targets that come and go: patterns, units and containers.

use std::{fs, path::Path};

use correlator_tests::{Cgroup, Observer, Program, correlator, plain, shell};
use nix::sys::signal::Signal;
use tempfile::{NamedTempFile, TempDir};

use crate::loss::order;

fn call_in(group: &Cgroup) {
    group.containing(plain("client.py pipe initialize call")).run().has_code(0);
}

/// It would give a finding, if a byte of it were read.
fn fault_in(group: &Cgroup) {
    group.containing(plain("client.py pipe initialize stale")).run().has_code(0);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn pattern_selects_groups_that_exist_and_that_come_from_their_first_call() {
    let top = Cgroup::create("pattern");
    let (old, old_other) = (top.create_child("agent-0.scope"), top.create_child("db-0.scope"));
    let pattern = top.path().join("**/agent-*.scope");
    let observer = Observer::watch(correlator("watch --cgroup").arg(pattern));
    observer.process.while_stopped(|| {
        call_in(&old);
        fault_in(&old_other);
        let between = top.create_child("agent-1");
        fault_in(&between);
        let deep = between.create_child("agent-2.scope");
        call_in(&deep.create_child("below"));
        fault_in(&between.create_child("my-agent-3.scope"));
    });
    observer.interrupt().has_calls(&[("initialize", 2), ("tools/call", 2)]).is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn unit_is_waited_for_and_seen_in_any_slice_but_not_inside_another_unit() {
    let name = format!("correlator-test-{}", std::process::id());
    let mut observer = Observer::watch(correlator(&format!("watch --unit {name} --unit {name}@*")));
    observer.process.wait_until_it_says(&format!("waiting for unit:{name}.service"));
    observer.process.while_stopped(|| {
        let slice = Cgroup::create_slice("units");
        let instances = slice.create_child("instances.slice");
        let service = format!("{name}.service");
        call_in(&slice.create_child(&service));
        call_in(&instances.create_child(&format!("{name}@1.service")));
        fault_in(&slice.create_child(&format!("not-{service}")));
        fault_in(&slice.create_child("user@1000.service").create_child(&service));
    });
    observer.interrupt().has_calls(&[("initialize", 2), ("tools/call", 2)]).is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn thousands_are_watched_even_if_their_notices_are_lost() {
    const GROUPS: usize = 3000;
    let (top, config) = (Cgroup::create("thousands"), NamedTempFile::new().unwrap());
    let name = |number| format!("{number:0>80}");
    let paths: Vec<_> = (0..GROUPS).map(|number| top.path().join(name(number))).collect();
    fs::write(&config, format!("targets.cgroups = {paths:?}")).unwrap();
    let observer = Observer::watch(correlator("watch --config").arg(config.path()));
    let groups: Vec<_> = observer.process.while_stopped(|| {
        let groups: Vec<_> = (0..=GROUPS).map(|number| top.create_child(&name(number))).collect();
        fault_in(&groups[GROUPS - 1]);
        groups
    });
    call_in(&groups[0]);
    call_in(&groups[GROUPS - 2]);
    fault_in(&groups[GROUPS]);
    let report = observer.interrupt();
    report.has_calls(&[("initialize", 3), ("tools/call", 3)]);
    let finding = &report.has_only("session_scoped_context", "suspected", 1).findings[0];
    let target = format!("cgroup:{}", paths[GROUPS - 1].display());
    report.check("the target", finding["target"].as_str(), Some(&target));
}

/// What containerd writes before it has the container's cgroup made.
fn write_bundle(run: &Path, id: &str, name: &str) {
    let bundle = run.join("containerd/io.containerd.runtime.v2.task/default").join(id);
    fs::create_dir_all(&bundle).unwrap();
    let json = serde_json::json!({"process": {"env": ["KEY=secret"]}, "annotations": {"nerdctl/name": name}});
    fs::write(bundle.join("config.json"), json.to_string()).unwrap();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn container_is_selected_by_its_name() {
    let (top, run) = (Cgroup::create("named"), TempDir::new().unwrap());
    let name = format!("correlator-test-{}", std::process::id());
    let container = |digit: &str, name: &str| {
        write_bundle(run.path(), &digit.repeat(64), name);
        top.create_child(&format!("nerdctl-{}.scope", digit.repeat(64)))
    };
    let old = container("1", &format!("{name}-old"));
    let own_run = shell(r#"mount --bind "$1" /run && shift && exec "$@""#).arg(run.path());
    let watch = correlator(&format!("watch --container {name}-*"));
    let observer =
        Observer::watch(Program::new("unshare").arg("--mount").followed_by(own_run).followed_by(watch));
    fault_in(&container("2", &format!("{name}-new")).create_child("below"));
    call_in(&old);
    fault_in(&container("3", "database"));
    let report = observer.interrupt();
    report.has_calls(&[("initialize", 2), ("tools/call", 2)]);
    let finding = &report.has_only("session_scoped_context", "suspected", 1).findings[0];
    report.check("the container", finding["container"].as_str(), Some(&format!("{name}-new")));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn targets_are_reloaded_and_one_that_stays_loses_nothing() {
    let (top, config) = (Cgroup::create("reloaded"), NamedTempFile::new().unwrap());
    let [stays, leaves, comes] = ["stays", "leaves", "comes"].map(|name| top.create_child(name));
    let start = |group: &Cgroup| {
        let process = group.containing(plain("obedient.py")).start();
        assert_eq!(process.read_line(), "ready");
        process
    };
    let [mut staying, mut leaving, mut coming, mut tree] = [&stays, &leaves, &comes, &top].map(start);
    fs::write(&config, format!("targets.cgroups = {:?}", [stays.path(), leaves.path()])).unwrap();
    let mut observer = Observer::watch(correlator("watch --config").arg(config.path()));
    let mut reloads = 0;
    let mut reload = |observer: &mut Observer, targets: String| {
        fs::write(&config, targets).unwrap();
        observer.process.signal(Signal::SIGHUP);
        reloads += 1;
        observer.process.wait_until_it_repeats(&format!("{} is re", config.path().display()), reloads);
    };
    observer.process.wait_until_it_says("watching");
    let mut order_all =
        |what| [&mut staying, &mut leaving, &mut coming, &mut tree].map(|it| (order(it, what), it.pid()).1);
    let pids = order_all("initialize");

    reload(
        &mut observer,
        format!("[targets]\ncgroups = {:?}\npids = [{}]", [stays.path(), comes.path()], pids[3]),
    );
    order_all("calls 2 10");
    for refused in ["targets.cgroups = ['/etc']", "targets.pids = [4194305]", "targets.units = ['a/b']", ""] {
        reload(&mut observer, refused.into());
    }
    order_all("calls 10 10");
    reload(&mut observer, format!("targets.cgroups = {:?}", [stays.path(), leaves.path()]));
    order_all("calls 100 10");
    order(&mut staying, "stale");
    for process in [staying, leaving, coming, tree] {
        process.finish().has_code(0);
    }

    let report = observer.interrupt();
    let calls_of = |pid| report.calls.iter().filter(|call| call["client_pid"] == pid).count();
    report.check("the calls of each", pids.map(calls_of), [114, 101, 12, 12]);
    report.check("refusals", report.exit.stderr.matches("is refused").count(), 4);
    // Its session was opened before the first reload.
    report.has_only("session_scoped_context", "suspected", 1).every_call_has("outcome", "ok");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_node_that_is_a_container_has_units_and_a_bare_container_is_refused() {
    let (node, mount) = (Cgroup::create("nested-node"), TempDir::new().unwrap());
    let script = r#"whole=$(findmnt -n -o TARGET -T "$1") && mount --bind "$1" "$2" && umount -l "$whole" && shift 2 && exec "$@""#;
    let inside =
        Program::new("unshare").arg("--mount").followed_by(shell(script)).arg(node.path()).arg(mount.path());
    let watch = inside.followed_by(correlator("watch --unit agent"));
    let exit = watch.run();
    assert!(exit.has_code(125).stderr.contains("mount the host's /sys/fs/cgroup"), "{exit:?}");

    let slice = node.create_child("system.slice");
    let observer = Observer::watch(watch);
    observer.process.while_stopped(|| call_in(&slice.create_child("agent.service")));
    observer.interrupt().has_calls(&[("initialize", 1), ("tools/call", 1)]);
}
