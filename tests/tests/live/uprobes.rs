//! Which processes get probes in OpenSSL, how soon, and what is said of TLS that they do not reach.

use correlator_tests::{
    Certificates, Cgroup, Observer, Process, Program, Report, Sdk, as_observer, correlator, node, observe,
    python, sequence, shell,
};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

/// A running server, and the means to call it.
struct Site {
    certificates: Certificates,
    server: Process,
    port: String,
}

impl Site {
    fn start(place: impl FnOnce(Program) -> Program) -> Self {
        Self::serving(python(Sdk::New, "tls/server.py"), place)
    }

    fn serving(server: Program, place: impl FnOnce(Program) -> Program) -> Self {
        let certificates = Certificates::make();
        let server = place(certificates.given_to(server)).start();
        Self { port: server.read_line(), certificates, server }
    }

    fn outside() -> Self {
        Self::start(|server| server)
    }

    fn caller(&self, program: Program) -> Program {
        self.certificates.given_to(program.arg(&self.port))
    }

    fn client(&self, steps: &str) -> Program {
        self.caller(python(Sdk::New, "tls/client.py")).args(steps)
    }
}

fn watch(processes: &[&Process]) -> Observer {
    Observer::watch(correlator_tests::watch(processes.iter().copied()))
}

fn gaps(report: &Report) -> Vec<Value> {
    let records = report.json.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    records.filter(|record| record["type"] == "gap").collect()
}

#[track_caller]
fn assert_read(report: &Report, calls: usize, gaps: Value) {
    report.has_calls(&[("tools/call", calls)]).every_call_has("tls", true).every_call_has("outcome", "ok");
    report.is_quiet().check("gaps", &report.summary["gaps"], &gaps);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn fresh_programs_lose_no_first_request() {
    let site = Site::outside();
    let (python, node) = (site.client("connect call"), site.caller(node("first_request.mjs")));
    assert_read(&observe(sequence([python.clone(), node.clone(), python, node])), 4, json!({}));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn interleaved_connections_are_each_tied_to_their_own_socket() {
    let cgroup = Cgroup::create("interleaved");
    let site = Site::start(|server| cgroup.containing(server));
    let observer = Observer::watch(correlator("watch --cgroup").arg(cgroup.path()));
    cgroup.containing(site.caller(python(Sdk::New, "tls/interleaved.py"))).run().has_code(0);
    let report = observer.interrupt();
    assert_read(report.every_call_has("server_pid", site.server.pid()), 40, json!({}));
    report.check(
        "calls with no client",
        report.calls.iter().filter(|it| it["client_pid"].is_null()).count(),
        0,
    );
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_large_call_is_read_whole_at_both_ends() {
    let site = Site::outside();
    let mut client = site.client("pause connect large call").start();
    client.read_line();
    let (observer, pid) = (watch(&[&site.server, &client]), client.pid());
    client.write_line("");
    client.finish().has_code(0);
    let report = observer.interrupt();
    report.every_call_has("client_pid", pid).every_call_has("server_pid", site.server.pid());
    assert_read(report.every_call_has("carrier", "meta"), 2, json!({}));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_process_that_calls_itself_makes_one_call() {
    let certificates = Certificates::make();
    assert_read(&observe(certificates.given_to(python(Sdk::New, "tls/both_ends.py"))), 1, json!({}));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_connection_older_than_the_probes_is_read_from_then_on() {
    assert_older_connection_is_read(&Site::serving(node("https_echo.mjs"), |server| server));
}

/// The server never shows the first request, since it entered `SSL_read` before it had probes.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_server_that_was_blocked_in_a_read_is_paired_with_its_client() {
    assert_older_connection_is_read(&Site::outside());
}

fn assert_older_connection_is_read(site: &Site) {
    let mut client = site.client("connect call pause call call call").start();
    client.read_line();
    let (observer, pid) = (watch(&[&site.server, &client]), client.pid());
    client.write_line("");
    client.finish().has_code(0);
    let report = observer.interrupt_with_gaps();
    assert_read(report.every_call_has("client_pid", pid), 3, json!({"tls_before_attach": 2}));
    report.check("unreadable streams", &report.summary["unreadable_streams"], &2.into());
    let later = report.calls.iter().filter(|call| call["id"] != 4);
    let servers: Vec<_> = later.map(|call| call["server_pid"].clone()).collect();
    report.check("the server of the later calls", servers, vec![json!(site.server.pid()); 2]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn each_call_of_an_sdk_counts_once_on_connections_older_than_the_probes() {
    let certificates = Certificates::make();
    // The client closes its connection after a reply that comes as a stream.
    let server = python(Sdk::Old, "sdk/https_server.py --json").arg(certificates.path()).start();
    let agent = python(Sdk::Old, "sdk/pausing_agent.py").arg(server.read_line());
    let mut client = certificates.given_to(agent).start();
    client.read_line();
    let observer = watch(&[&server, &client]);
    client.write_line("");
    client.finish().has_code(0);
    let report = observer.interrupt_with_gaps();
    report.has_calls(&[("tools/call", 30)]).every_call_has("outcome", "ok").is_quiet();
    report.every_call_has("server_pid", server.pid());
    report.check("an older connection", report.summary["gaps"]["tls_before_attach"].is_u64(), true);
}

/// A child races its probes, so each of its requests is read, or else its connection has a gap.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_forking_server_loses_nothing_in_silence() {
    let site = Site::start(|server| server.arg("fork"));
    let observer = watch(&[&site.server]);
    // While correlator is stopped, the child is sure to win.
    observer.process.while_stopped(|| site.client("connect call").run()).has_code(0);
    site.client(&"connect call ".repeat(10)).run().has_code(0);
    let report = observer.interrupt_with_gaps();

    let gaps = gaps(&report);
    report.check("a gap for the first child", gaps.iter().any(|gap| gap["reason"] == "tls"), true);
    let owners = gaps.iter().map(|gap| &gap["pid"]).chain(report.calls.iter().map(|it| &it["server_pid"]));
    let children: std::collections::BTreeSet<_> = owners.map(Value::as_u64).collect();
    report.is_quiet().check("children with a call or a gap", children.len(), 11);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_forked_child_gets_probes_of_its_own() {
    let site = Site::start(|server| server.arg("fork"));
    let observer = watch(&[&site.server]);
    site.client(&format!("connect {}", "call ".repeat(5000))).run().has_code(0);
    let report = observer.interrupt_with_gaps();
    report.check("lost bytes", &report.summary["lost_bytes"], &0.into());
    let last = report.calls.iter().find(|call| call["id"] == 5001).map(|call| &call["tls"]);
    report.check("the last call", last, Some(&true.into()));
    let is_whole = report.calls.len() == 5000;
    report.check("every call, or a gap", is_whole || report.summary["gaps"]["tls_before_attach"] == 1, true);
}

/// A uprobe is a changed instruction, which a process can see for itself.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn only_a_target_takes_probes_and_it_outlives_a_killed_observer_unchanged() {
    let site = Site::outside();
    let client = site.client("code pause connect call code pause call code");
    let [mut target, mut bystander] = [client.start(), client.start()];
    let code = |process: &Process| [process.read_line(), process.read_line()][0].clone();
    let original = code(&target);
    assert_eq!(code(&bystander), original);

    let observer = watch(&[&target]);
    target.write_line("");
    bystander.write_line("");
    assert_ne!(code(&target), original);
    assert_eq!(code(&bystander), original);
    assert_eq!(site.client("connect call code").run().has_code(0).stdout, [original.as_str()]);

    let keeper = format!("/proc/{}/status", observer.process.keeper());
    observer.process.signal(Signal::SIGKILL);
    observer.process.finish();
    // The keeper holds the probes, and ends a moment later.
    let is_zombie = |status: String| status.contains("State:\tZ") && status.contains("Threads:\t1\n");
    target.wait_for("the keeper's end", || {
        std::fs::read_to_string(&keeper).map_or(true, is_zombie).then_some(())
    });
    target.write_line("");
    assert_eq!(target.finish().has_code(0).stdout, [original]);
}

/// The library is a private copy on a file system that only the client's mount namespace has.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_library_inside_a_container_is_read() {
    let (site, directory) = (Site::outside(), TempDir::new().unwrap());
    let script = r#"
        mount -t tmpfs none "$1" && export LD_LIBRARY_PATH="$1" && shift &&
        cp "$(ldd "$(command -v openssl)" | awk '/libssl/ { print $3 }')" "$LD_LIBRARY_PATH" && shift &&
        exec "$@""#;
    let client = shell(script).arg(directory.path()).wrapping(site.client("pause connect call"));
    let container = Program::new("unshare").args("--mount --pid --fork").wrapping(client);
    let cgroup = Cgroup::create("container");
    let mut client = cgroup.containing(container).start();
    client.read_line();
    let members = std::fs::read_to_string(cgroup.path().join("cgroup.procs")).unwrap();
    let maps = |pid| std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    assert!(members.lines().any(|pid| maps(pid).contains(directory.path().to_str().unwrap())));

    let observer = Observer::watch(correlator("watch --cgroup").arg(cgroup.path()));
    client.write_line("");
    client.finish().has_code(0);
    assert_read(&observer.interrupt(), 1, json!({}));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn tls_of_another_library_is_reported_by_process() {
    let site = Site::outside();
    let script = r#"gnutls-cli --x509cafile "$SSL_CERT_FILE" --port "$1" 127.0.0.1 < /dev/null"#;
    let report = Observer::run(correlator("run"), site.caller(shell(script))).finish_with(0);

    let gaps = gaps(&report);
    report.check("unreadable streams", &report.summary["unreadable_streams"], &gaps.len().into());
    let pid = &gaps.first().expect("a gap")["pid"];
    for gap in &gaps {
        let expected = [&json!("tls"), &json!("gnutls-cli"), pid];
        report.check("the gap", [&gap["reason"], &gap["program"], &gap["pid"]], expected);
    }
    let line = format!("{} in gnutls-cli (pid {pid})", gaps.len());
    let warning = format!("of gnutls-cli (pid {pid}): GnuTLS: correlator has no probes for it");
    for line in [line, warning] {
        report.check(&line, report.exit.stderr.contains(&line), true);
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn tls_is_read_after_an_exec_from_a_second_thread() {
    let site = Site::outside();
    assert_read(&observe(site.client("probed connect call exec probed connect call")), 2, json!({}));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn watch_outlasts_a_shortage_of_descriptors() {
    let site = Site::outside();
    let mut client = site.client("pause forks pause connect call").start();
    client.read_line();
    let command = correlator(&format!("watch --pid {}", client.pid()));
    let mut observer = Observer::watch(shell(r#"ulimit -n 128; exec "$@""#).followed_by(command));
    observer.process.wait_until_it_says("watching");
    let limit_both = |soft| {
        let limit = |pid| Program::new("prlimit").args(&format!("--nofile={soft}:128 --pid {pid}"));
        as_observer(limit(observer.process.pid())).run().has_code(0);
        limit(observer.process.keeper()).run().has_code(0);
    };
    client.write_line("");
    client.read_line();
    limit_both(0);
    // It looks for its target once a second.
    std::thread::sleep(std::time::Duration::from_millis(2500));
    limit_both(128);
    client.finish().has_code(0);
    observer.wait_for_records("tools/call", 1);
    assert_read(&observer.finish(), 1, json!({}));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn the_command_keeps_its_limit_on_descriptors() {
    let command = correlator("run").wrapping(shell("ulimit -Sn; grep 'open files' /proc/$PPID/limits"));
    let exit = shell(r#"ulimit -Sn 200; ulimit -Hn 900; exec "$@""#).followed_by(command).run();
    assert!(exit.has_code(0).stdout[0] == "200" && exit.stdout[1].matches("900").count() == 2, "{exit:?}");
}

/// No such kernel is at hand, so a library makes the system call that kills the child of the trial.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_kernel_whose_return_probes_can_kill_gets_none() {
    let (site, directory) = (Site::outside(), TempDir::new().unwrap());
    let (library, source) = (
        directory.path().join("faulty.so"),
        concat!(env!("CARGO_MANIFEST_DIR"), "/programs/plain/faulty_kernel.c"),
    );
    Program::new("cc").args("-shared -fPIC -Wall -Werror -o").arg(&library).arg(source).run().has_code(0);
    let mut client = site.client("code pause connect call code").start();
    let original = [client.read_line(), client.read_line()][0].clone();
    let observer =
        Observer::watch(correlator(&format!("watch --pid {}", client.pid())).env("LD_PRELOAD", &library));
    client.write_line("");
    assert_eq!(client.finish().has_code(0).stdout, [original]);
    let report = observer.finish_with(0);
    report.has_calls(&[]).check("gaps", &report.summary["gaps"], &json!({"tls": 1}));
    assert!(report.exit.stderr.contains("TLS is not read: on this kernel"), "{}", report.exit.stderr);
    let checks = correlator("doctor").env("LD_PRELOAD", &library).run();
    assert!(checks.has_code(0).stdout.concat().contains("TLS is not read"), "{checks:?}");
}

/// How many links the keeper holds.
fn links(observer: &Observer) -> usize {
    let open = std::fs::read_dir(format!("/proc/{}/fd", observer.process.keeper())).unwrap().flatten();
    open.filter(|it| it.path().read_link().is_ok_and(|it| it.to_string_lossy().contains("bpf_link"))).count()
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn an_idle_process_gets_and_loses_its_uprobes_with_its_selection() {
    let (site, config) = (Site::outside(), tempfile::NamedTempFile::new().unwrap());
    let (empty, group) = (Cgroup::create("idle-empty"), Cgroup::create("idle"));
    let client = group.containing(site.client("pause connect call")).start();
    client.read_line();
    let select =
        |group: &Cgroup| std::fs::write(&config, format!("targets.cgroups = [{:?}]", group.path())).unwrap();
    select(&empty);
    let mut observer = Observer::watch(correlator("watch --config").arg(config.path()));
    observer.process.wait_until_it_says("watching");
    let (hooks, mut bystander) = (links(&observer), shell("read line").start());
    for (selected, has_uprobes) in [(&group, true), (&empty, false), (&group, true)] {
        select(selected);
        observer.process.signal(Signal::SIGHUP);
        bystander
            .wait_for("the change of uprobes", || ((links(&observer) > hooks) == has_uprobes).then_some(()));
    }
    // The links are made one after the other, and a whole reload takes longer.
    observer.process.signal(Signal::SIGHUP);
    observer.process.wait_until_it_repeats("is reloaded", 4);
    client.finish().has_code(0);
    assert_read(&observer.interrupt(), 1, json!({}));
}
