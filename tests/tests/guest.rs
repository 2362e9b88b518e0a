//! Tests that observe a whole machine or start services, and so run only in the guests of `cargo xtask vm`.

use std::fs;

use correlator_tests::{
    Certificates, Cgroup, Observer, Program, Sdk, correlator, kernel_version, plain, python,
};
use serde_json::Value;

fn assert_in_guest() {
    let arguments = fs::read_to_string("/proc/cmdline").unwrap();
    assert!(
        arguments.contains("correlator_guest=1"),
        "this test takes a whole machine: run `cargo xtask vm`"
    );
}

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

const LOG: &str = "/tmp/services.log";

#[track_caller]
fn systemctl(arguments: &str) {
    let exit = Program::new("systemctl").args(arguments).run();
    assert_eq!(exit.code, Some(0), "{arguments}: {}\n{}", exit.stderr, fs::read_to_string(LOG).unwrap());
}

/// The guest has no journal.
fn write_unit(path: &str, settings: &str) {
    let path = std::path::Path::new("/etc/systemd/system").join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, format!("[Service]\nStandardOutput=append:{LOG}\n{settings}\n")).unwrap();
}

#[test]
#[ignore = "takes a whole machine: cargo xtask vm"]
fn packaged_service_reads_tls_and_follows_restarts() {
    assert_in_guest();
    fs::write(LOG, "").unwrap();
    let agent = plain("client.py pipe initialize call").command();
    let words = [agent.get_program()].into_iter().chain(agent.get_args());
    let words: Vec<_> = words.map(|word| format!("\"{}\"", word.display())).collect();
    let variables = agent.get_envs().filter_map(|(name, value)| Some((name.display(), value?.display())));
    let variables: String =
        variables.map(|(name, value)| format!("Environment=\"{name}={value}\"\n")).collect();
    write_unit("agent.service", &format!("Type=oneshot\n{variables}ExecStart={}", words.join(" ")));
    let for_old_kernels = "AmbientCapabilities=CAP_SYS_ADMIN\nCapabilityBoundingSet=CAP_SYS_ADMIN";
    write_unit(
        "correlator.service.d/local.conf",
        if kernel_version() < (6, 10) { for_old_kernels } else { "" },
    );

    let certificates = Certificates::make();
    let server = certificates.given_to(python(Sdk::New, "tls/server.py")).start();
    let client = python(Sdk::New, &format!("tls/client.py {} pause connect call", server.read_line()));
    let client = certificates.given_to(client).start();
    assert_eq!(client.read_line(), "paused");

    let (group, records) = ("/sys/fs/cgroup/system.slice/agent.service", "/var/log/correlator/records.jsonl");
    let configuration = format!(
        "targets.cgroups = [{group:?}]\ntargets.pids = [{}]\noutput.json = {records:?}\n",
        client.pid()
    );
    fs::write("/etc/correlator/correlator.toml", configuration).unwrap();

    systemctl("daemon-reload");
    // systemd takes this group over for the agent's first run, and removes it after each.
    fs::create_dir(group).unwrap();
    systemctl("start correlator");
    for _ in 0..3 {
        systemctl("start agent");
    }
    client.finish().has_code(0);
    systemctl("stop correlator");

    let (log, records) = (fs::read_to_string(LOG).unwrap(), fs::read_to_string(records).unwrap());
    let summary: Value = serde_json::from_str(records.lines().last().unwrap()).unwrap();
    assert_eq!([&summary["calls"], &summary["lost_bytes"]], [7, 0], "{log}\n{records}");
    assert!(log.contains("was made anew"), "{log}");
}
