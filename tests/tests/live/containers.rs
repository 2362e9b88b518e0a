//! Targets, and correlator itself, in namespaces and cgroups as a container runtime makes them.

use correlator_tests::{Cgroup, Observer, Program, correlator, observe, plain, sequence};

use crate::loss::{obedient, order};

fn in_container(program: Program) -> Program {
    Program::new("unshare").args("--pid --fork --mount-proc --mount --net").wrapping(program)
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn equal_loopback_addresses_in_two_namespaces_are_two_servers() {
    // Both servers give out the same session id.
    let programs =
        ["initialize call", "initialize"].map(|steps| in_container(plain(&format!("isolated.py {steps}"))));
    let report = observe(sequence(programs));
    report.has_calls(&[("initialize", 2), ("tools/call", 1)]).every_call_has("outcome", "ok").is_quiet();
    report.has_calls_by("session", &[("session-1", 2), ("session-2", 1)]);
    let clients: Vec<_> = report.calls.iter().filter_map(|call| call["client_pid"].as_u64()).collect();
    report.check("pids are of correlator's namespace", clients.len() == 3 && clients[0] != clients[2], true);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn correlator_in_a_pid_namespace_reports_the_pids_of_that_namespace() {
    let inside = Program::new("unshare").args("--pid --fork --mount-proc").wrapping(correlator("run"));
    let report = Observer::run(inside, in_container(plain("client.py pipe initialize stale"))).finish();
    report.has_only("session_scoped_context", "suspected", 1).every_call_has("outcome", "ok");
    let pids = ["client_pid", "server_pid"].map(|field| report.calls[0][field].as_u64().unwrap());
    // The command, `unshare`, follows correlator's few threads. In its own namespace the client is 1.
    // The threads that search the client's files take numbers before the server does.
    report.check("the pids", 2 < pids[0] && pids[0] < pids[1] && pids[1] < 30, true);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn findings_name_the_cgroup_the_container_and_the_pod() {
    const POD: &str = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0";
    let container = "c0ffee00".repeat(8);
    let node = Cgroup::create("node");
    let pod = node.create_child(&format!("kubepods-burstable-pod{}.slice", POD.replace('-', "_")));
    let scope = pod.create_child(&format!("cri-containerd-{container}.scope"));
    let started = observe(scope.containing(plain("client.py pipe initialize stale")));

    let mut target = obedient();
    std::fs::write(scope.path().join("cgroup.procs"), target.pid().to_string()).unwrap();
    let observer = Observer::watch(correlator(&format!("watch --pid {}", target.pid())));
    order(&mut target, "initialize");
    order(&mut target, "stale");
    target.finish().has_code(0);

    for report in [started, observer.finish()] {
        let finding = &report.has_only("session_scoped_context", "suspected", 1).findings[0];
        report.check(
            "the container and the pod",
            [&finding["container_id"], &finding["pod_uid"]],
            [&container.as_str().into(), &POD.into()],
        );
        let cgroup = finding["cgroup"].as_str().unwrap();
        report.check("the cgroup", scope.path().ends_with(&cgroup[1..]) && cgroup.contains("node"), true);
    }
}
