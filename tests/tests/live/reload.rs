//! SIGHUP, the configuration of a running `watch` or `gate`, and what their manager is told.

use std::fs;
use std::os::unix::{fs::symlink, net::UnixDatagram};
use std::time::Duration;

use correlator_tests::{Collector, Process, Program, correlator, http_get, plain};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::files::Directory;
use crate::loss::{obedient, order};
use crate::metrics::address_of;

const SUPPRESSING: &str = "[[suppress]]\nrule = 'session_scoped_context'\n";
const RAISING: &str = "[rules]\nsession_scoped_context = 'confirmed'\n";

/// Stands for systemd.
struct Manager(UnixDatagram);

impl Manager {
    /// Its watchdog asks for a sign of life each second.
    fn of(directory: &Directory, service: Program) -> (Self, Program) {
        let socket = UnixDatagram::bind(directory.path("notify")).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        (Self(socket), service.env("NOTIFY_SOCKET", directory.path("notify")).env("WATCHDOG_USEC", "4000000"))
    }

    fn next(&self) -> String {
        let mut message = [0; 1024];
        let length = self.0.recv(&mut message).expect("correlator said no more");
        String::from_utf8_lossy(&message[..length]).into()
    }

    fn next_news(&self) -> String {
        std::iter::repeat_with(|| self.next()).find(|message| message != "WATCHDOG=1\n").unwrap()
    }
}

#[track_caller]
fn wait_for_metric(service: &mut Process, address: &str, line: &str) {
    service.wait_for(line, || http_get(address, "/metrics").1.lines().any(|it| it == line).then_some(()));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn suppressions_and_levels_change_and_all_that_is_known_stays() {
    let directory = Directory::new();
    fs::write(directory.path("config"), "").unwrap();
    let (mut target, mut watch) = directory.watching("--config config --json json --metrics-listen 0");
    let address = address_of(&mut watch);
    let mut calls = 1;
    // The opener is seen once, so each later stale call shows that its session is still known.
    for (config, news) in [
        (SUPPRESSING, "config is reloaded\n"),
        (
            "[[suppress]]\nrule = 'all'",
            "config is refused, and the old settings stay: line 2: no rule is named",
        ),
        (
            &format!("strict = true\n{RAISING}[output]\njson = 'new'"),
            "a restart is needed for output.json, strict",
        ),
    ] {
        order(&mut target, "stale");
        calls += 1;
        wait_for_metric(&mut watch, &address, &format!("correlator_calls_with_context_total {calls}"));
        fs::write(directory.path("config"), config).unwrap();
        watch.signal(Signal::SIGHUP);
        watch.wait_until_it_repeats(news, 1);
        let is_refused = u8::from(news.contains("refused"));
        wait_for_metric(&mut watch, &address, &format!("correlator_config_refused {is_refused}"));
    }
    order(&mut target, "stale");
    for line in [
        r#"correlator_suspect_calls_total{rule="session_scoped_context"} 2"#,
        r#"correlator_suppressed_total{rule="session_scoped_context"} 2"#,
        r#"correlator_config_reloads_total{result="applied"} 2"#,
        r#"correlator_config_reloads_total{result="refused"} 1"#,
        "correlator_config_needs_restart 1",
        "correlator_sessions_total 1",
    ] {
        wait_for_metric(&mut watch, &address, line);
    }
    target.finish().has_code(0);
    watch.finish().has_code(0);

    let json = directory.read("json");
    let records = json.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let findings: Vec<_> = records.filter(|it| it["type"] == "finding").collect();
    let told: Vec<_> = findings.iter().map(|it| format!("{} {}", it["level"], it["count"])).collect();
    assert_eq!(told, [r#""suspected" 1"#, r#""confirmed" 1"#, r#""confirmed" 2"#]);
    assert!(findings.iter().all(|it| it["key"] == findings[0]["key"]) && !directory.path("new").exists());
}

/// The links are laid out and switched as the kubelet does for a ConfigMap.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_config_map_is_reloaded_without_a_signal_and_a_file_that_is_being_written_is_not() {
    let directory = Directory::new();
    let project = |version: &str, text: &str| {
        fs::create_dir(directory.path(version)).unwrap();
        fs::write(directory.path(version).join("config"), text).unwrap();
        symlink(version, directory.path("..data_tmp")).unwrap();
        fs::rename(directory.path("..data_tmp"), directory.path("..data")).unwrap();
    };
    project("..first", "");
    symlink("..data/config", directory.path("config")).unwrap();
    fs::write(directory.path("plain"), SUPPRESSING).unwrap();
    let mut watches = ["plain", "config"].map(|name| directory.watching(&format!("--config {name}")));
    fs::write(directory.path("plain"), "").unwrap();
    // By the second reload, the other has had a turn too.
    for (times, version, text) in [(1, "..second", RAISING), (2, "..third", SUPPRESSING)] {
        project(version, text);
        watches[1].1.wait_until_it_repeats("config is reloaded", times);
    }
    for ((mut target, watch), reloads) in watches.into_iter().zip([0, 2]) {
        order(&mut target, "stale");
        target.finish().has_code(0);
        let said = watch.finish().has_code(0).stderr.clone();
        assert!(said.contains("suppressed session_scoped_context: 1 time"), "{said}");
        assert_eq!(said.matches("is reloaded").count(), reloads, "{said}");
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn the_manager_hears_of_reloads_and_gets_signs_of_life() {
    let (target, collector) = (obedient(), Collector::start("http/protobuf"));
    let commands = [
        format!("watch --pid {}", target.pid()),
        format!("gate --listen 0 --otlp-endpoint {}", collector.url),
    ];
    for command in commands {
        let directory = Directory::new();
        fs::write(directory.path("config"), "").unwrap();
        let service = directory.service(&format!("{command} --config config --metrics-listen 0"));
        let (manager, service) = Manager::of(&directory, service);
        let mut service = service.start();
        assert_eq!([(); 3].map(|()| manager.next()), ["READY=1\n", "WATCHDOG=1\n", "WATCHDOG=1\n"]);
        let address = address_of(&mut service);
        service.wait_for("readiness", || (http_get(&address, "/readyz").0 == 200).then_some(()));
        for (config, status) in
            [("\nstrikt = 1", "is refused, and the old settings stay: line 2"), (RAISING, "is reloaded")]
        {
            fs::write(directory.path("config"), config).unwrap();
            service.signal(Signal::SIGHUP);
            assert!(manager.next_news().starts_with("RELOADING=1\nMONOTONIC_USEC="));
            assert!(manager.next_news().starts_with(&format!("READY=1\nSTATUS=config {status}")));
        }
        service.signal(Signal::SIGTERM);
        assert_eq!(manager.next_news(), "STOPPING=1\n");
        service.finish().has_code(0);
    }
}

/// Gives the process that holds the terminal, and correlator's pid.
fn on_a_terminal(holder: Program) -> (Process, Pid) {
    let mut holder = holder.start();
    let pid = Pid::from_raw(holder.read_line().parse().unwrap());
    holder.wait_until_it_says("watching");
    holder.write_line("");
    assert_eq!(holder.read_line(), "closed");
    (holder, pid)
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_terminal_that_closes_ends_watch_with_its_summary_unless_hangups_are_ignored() {
    for (disposition, calls) in [("--default-signal=HUP", 0), ("--ignore-signal=HUP", 2)] {
        let (directory, mut target) = (Directory::new(), obedient());
        let watch = directory.correlator(&format!("watch --json json --pid {}", target.pid()));
        let (mut holder, pid) =
            on_a_terminal(plain("hang_up.py attend env").arg(disposition).followed_by(watch));
        if calls > 0 {
            for id in 2..2 + calls {
                order(&mut target, "calls 1 0");
                directory.wait_until_it_has(&mut holder, "json", &format!(r#""id":{id},"#));
            }
            kill(pid, Signal::SIGTERM).unwrap();
        }
        assert!(holder.finish().has_code(0).stderr.contains(&format!("{calls} calls seen")));
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn matrix_a_watch_that_has_outlived_its_terminal_reloads() {
    let (directory, target) = (Directory::new(), obedient());
    let watch = correlator(&format!("watch --pid {}", target.pid()));
    let (manager, holder) = Manager::of(&directory, plain("hang_up.py disown").followed_by(watch));
    let (holder, pid) = on_a_terminal(holder);
    // Each sign of life stands for a second in which the loop has turned.
    (0..10).for_each(|_| drop(manager.next()));
    kill(pid, Signal::SIGHUP).unwrap();
    assert!(manager.next_news().starts_with("RELOADING=1"));
    target.finish().has_code(0);
    holder.finish().has_code(0);
}
