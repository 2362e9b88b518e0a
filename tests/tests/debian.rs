//! The life of the Debian package under systemd, in the guests of `cargo xtask vm`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use correlator_tests::{Certificates, Program, Report, assert_in_guest, kernel_version, plain, poll, shell};
use serde_json::json;

const CONFIGURATION: &str = "/etc/correlator/correlator.toml";
const RECORDS: &str = "/var/log/correlator/records.jsonl";
const FAULT: &str = "session_scoped_context";
const SYS_ADMIN: u64 = 1 << 21;

#[test]
#[ignore = "takes a whole machine: cargo xtask vm"]
fn package_is_installed_run_upgraded_and_purged() {
    assert_in_guest();
    let before = files();
    it_is_installed_and_waits_for_a_target();
    it_finds_faults_in_units_that_start_later();
    it_reloads();
    its_watchdog_restarts_it();
    it_is_upgraded();
    it_is_removed(&before);
}

fn it_is_installed_and_waits_for_a_target() {
    sh("dpkg --install /opt/tests/earlier.deb");
    assert_eq!([property("ActiveState"), property("UnitFileState")], ["inactive", "disabled"]);
    shell("systemctl start correlator").run().has_code(1);
    assert_eq!([property("ActiveState"), property("ExecMainStatus")], ["failed", "2"], "{}", journal());
}

fn it_finds_faults_in_units_that_start_later() {
    let certificates = Certificates::make();
    let server = plain("http_server.py 0").arg(certificates.path()).start();
    let over_tls = plain(&format!("client.py {} initialize stale stale stale", server.read_line()));
    write_unit("correct", plain("client.py pipe initialize call"));
    write_unit("faulty", plain("client.py pipe initialize stale stale"));
    write_unit("secured", certificates.given_to(over_tls));
    write_unit("other", plain("client.py pipe initialize call"));
    configure(&["correct", "faulty", "secured"]);
    write("/etc/correlator/environment", "CORRELATOR_OTLP_HEADERS=key=secret\n");
    sh("systemctl daemon-reload && systemctl enable --now correlator");
    let main = property("MainPID");
    let keeper = sh(&format!("grep -vx {main} /sys/fs/cgroup/system.slice/correlator.service/cgroup.procs"));
    for pid in [&main, &keeper] {
        assert_eq!([status(pid, "NoNewPrivs"), status(pid, "Seccomp")], ["1", "2"]);
        assert_ne!(status(pid, "Uid"), "0");
    }
    let capabilities = |pid| u64::from_str_radix(&status(pid, "CapPrm"), 16).unwrap();
    assert_eq!(capabilities(&main), 0);
    assert_eq!(capabilities(&keeper) & SYS_ADMIN != 0, kernel_version() < (6, 10));

    // systemd removes an agent's cgroup after each run.
    sh("for unit in faulty other correct correct; do systemctl start $unit; done");
    let report = stop();
    report.has_calls(&[("initialize", 3), ("tools/call", 4)]).has_full_coverage();
    report.has_only(FAULT, "suspected", 2);
    wait_until("the finding is in the journal", || journal().contains(FAULT));

    // In a run of its own, since every client has the same trace ids.
    sh("systemctl start correlator && systemctl start secured");
    stop().has_full_coverage().every_call_has("tls", true).has_only(FAULT, "suspected", 3);
}

fn it_reloads() {
    sh("systemctl start correlator");
    let pid = property("MainPID");
    sh("systemctl start correct");
    configure(&["other"]);
    sh("systemctl reload correlator");
    wait_until("the reload is in the journal", || journal().contains("reloaded"));
    sh("systemctl start correct other");
    write(CONFIGURATION, "[targets]\nunits = 3\n");
    shell("systemctl reload correlator").run();
    wait_until("the bad line is in the journal", || journal().contains("line 2"));
    sh("systemctl start other");
    assert_eq!(property("MainPID"), pid, "{}", journal());
    stop().has_calls(&[("initialize", 3), ("tools/call", 3)]).is_quiet();
}

fn its_watchdog_restarts_it() {
    configure(&["correct"]);
    sh("systemctl start correlator");
    let (pid, first) = (property("MainPID"), property("WatchdogTimestampMonotonic"));
    wait_until("the watchdog is fed", || property("WatchdogTimestampMonotonic") != first);
    assert_eq!([property("MainPID"), property("NRestarts")], [&pid, "0"], "{}", journal());
    sh(&format!("kill -STOP {pid}"));
    wait_until("it is killed", || property("MainPID") != pid);
    wait_until("it runs again", || property("NRestarts") == "1" && property("ActiveState") == "active");
    assert!(journal().contains("Watchdog timeout"), "{}", journal());
}

fn it_is_upgraded() {
    let (pid, edited) = (property("MainPID"), fs::read_to_string(CONFIGURATION).unwrap());
    // As an unattended upgrade answers when both sides have changed the file.
    sh("dpkg --force-confdef --force-confold --install /opt/tests/current.deb");
    assert_eq!(sh("dpkg-query --show --showformat='${Version}' correlator"), env!("CARGO_PKG_VERSION"));
    assert_eq!(fs::read_to_string(CONFIGURATION).unwrap(), edited);
    assert_eq!([property("ActiveState"), property("UnitFileState")], ["active", "enabled"], "{}", journal());
    assert_ne!(property("MainPID"), pid);
    sh("systemctl start correct");
}

fn it_is_removed(before: &BTreeSet<String>) {
    sh("dpkg --remove correlator");
    assert_eq!([property("LoadState"), property("ActiveState")], ["not-found", "inactive"]);
    assert!(!Path::new("/sys/fs/cgroup/system.slice/correlator.service").exists(), "a process is left");
    // Only a purge takes what the user has made.
    records().has_calls(&[("initialize", 1), ("tools/call", 1)]);
    assert!(Path::new(CONFIGURATION).exists());
    sh("dpkg --purge correlator");
    assert_eq!(Vec::from_iter(files().difference(before)), [""; 0]);
}

#[track_caller]
fn sh(script: &str) -> String {
    let exit = shell(&format!("set -e; {script}")).run();
    assert_eq!(exit.code, Some(0), "{script}: {exit:?}\n{}", journal());
    exit.stdout.join("\n")
}

fn property(name: &str) -> String {
    sh(&format!("systemctl show --value --property {name} correlator"))
}

fn status(pid: &str, field: &str) -> String {
    sh(&format!("grep ^{field}: /proc/{pid}/status | cut -f 2"))
}

fn journal() -> String {
    shell("journalctl --output cat --unit correlator --unit secured").run().stdout.join("\n")
}

#[track_caller]
fn wait_until(what: &str, condition: impl Fn() -> bool) {
    assert!(poll(|| condition().then_some(())).is_some(), "it never came true that {what}:\n{}", journal());
}

/// All but the records of dpkg, and the directory that systemd keeps for temporary users.
fn files() -> BTreeSet<String> {
    let listing = sh("find /etc /lib /usr /var ! -path '/var/lib/dpkg/*' ! -name dpkg.log ! -name private");
    listing.lines().map(String::from).collect()
}

fn write(path: &str, text: &str) {
    fs::create_dir_all(Path::new(path).parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn write_unit(name: &str, agent: Program) {
    let agent = agent.command();
    let words = [agent.get_program()].into_iter().chain(agent.get_args());
    let words: String = words.map(|word| format!(" \"{}\"", word.display())).collect();
    let variables = agent.get_envs().filter_map(|(name, value)| Some((name.display(), value?.display())));
    let variables: String = variables.map(|(name, value)| format!(" \"{name}={value}\"")).collect();
    let unit = format!("[Service]\nType=oneshot\nEnvironment={variables}\nExecStart={words}\n");
    write(&format!("/run/systemd/system/{name}.service"), &unit);
}

fn configure(units: &[&str]) {
    let units = json!(Vec::from_iter(units.iter().map(|name| format!("{name}.service"))));
    write(CONFIGURATION, &format!("targets.units = {units}\noutput.json = {RECORDS:?}\n"));
}

#[track_caller]
fn stop() -> Report {
    sh("systemctl stop correlator");
    assert_eq!(property("Result"), "success", "{}", journal());
    records()
}

/// With the journal in place of correlator's own output.
fn records() -> Report {
    Report::parse(
        fs::read_to_string(RECORDS).unwrap(),
        shell("journalctl --output cat --unit correlator >&2").run(),
    )
}
