//! Started without privilege, `run` and `watch` get it through the real `sudo`.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};

use correlator_tests::{Program, Sdk, Unprivileged, plain, python, shell};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

const NOBODY: u32 = 65534;
const PASSWORD: &str = "open-sesame";

/// A mount namespace in which `nobody` has a password and this rule in sudoers. The host's own files are untouched.
struct Host {
    nobody: Unprivileged,
    settings: TempDir,
    home: TempDir,
}

impl Host {
    /// The rule names no variable, and so allows neither `-E` nor any setting of one.
    fn new(tag: &str) -> Self {
        let (settings, home) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        let hash = Program::new("openssl").args("passwd -6").arg(PASSWORD).run().has_code(0).stdout.concat();
        let defaults = "Defaults env_reset, use_pty, !lecture, !syslog, !fqdn, secure_path=/usr/bin:/bin";
        let nobody = Unprivileged::install();
        let rule = format!("nobody ALL=(root) {tag} {0} run *, {0} watch *", nobody.path().display());
        fs::write(settings.path().join("sudoers"), format!("{defaults}, timestamp_timeout=0\n{rule}\n"))
            .unwrap();
        fs::write(settings.path().join("shadow"), format!("root:*:20000::::::\nnobody:{hash}:20000::::::\n"))
            .unwrap();
        chown(&home, Some(NOBODY), Some(NOBODY)).unwrap();
        Self { nobody, settings, home }
    }

    /// `setup` is shell code that runs first.
    fn correlator(&self, setup: &str, arguments: &str) -> Program {
        let mounts = r#"for name in sudoers shadow; do mount --bind "$1/$name" "/etc/$name" || exit; done"#;
        let script = shell(&format!(r#"{mounts}; cd "$2"; shift 2; {setup} exec "$@""#));
        let script = script.arg(self.settings.path()).arg(self.home.path());
        Program::new("unshare")
            .arg("--mount")
            .wrapping(script.followed_by(self.nobody.correlator(&[], arguments)))
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn the_command_keeps_the_users_environment_descriptors_and_exit_code() {
    let host = Host::new("NOPASSWD:");
    let script = "id -u; id -G; umask; env | grep -c ^SUDO_; echo $PATH $HOME $LD_LIBRARY_PATH; echo \"$ODD\"; \
                  read line; echo $line >&7; exit 9";
    let path = "/some/virtualenv/bin:/usr/bin:/bin";
    let command =
        shell(script).env("PATH", path).env("HOME", "/some/home").env("LD_LIBRARY_PATH", "/some/lib");
    let run = host
        .correlator("umask 002; exec 7>&1;", "run --json out.jsonl")
        .wrapping(command.env("ODD", "a=b\nc"));
    let mut run = run.start();
    run.write_line("typed");
    let exit = run.finish();
    let variables = format!("{path} /some/home /some/lib");
    assert_eq!(exit.has_code(9).stdout, ["65534", "65534", "0002", "0", &variables, "a=b", "c", "typed"]);
    assert_eq!(fs::metadata(host.home.path().join("out.jsonl")).unwrap().uid(), NOBODY);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_peer_sees_the_command_close_its_output() {
    let host = Host::new("NOPASSWD:");
    // The command ends only when the reader has seen the end of both pipes.
    let command = shell("exec >&- 7>&-; until [ -e closed ]; do sleep 0.02; done");
    let setup = "mkfifo -m 666 out; (cat out; touch closed) & exec >out 7>out;";
    host.correlator(setup, "run").wrapping(command).run().has_code(0);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn outputs_are_written_with_the_users_own_rights() {
    let (host, setup) = (Host::new("NOPASSWD:"), "mkdir -p roots; echo kept >roots/old; exec 7>&1;");
    for output in ["--json roots/new", "--write-baseline roots/old"] {
        let exit = host.correlator(setup, &format!("run {output} -- echo started")).run();
        assert!(
            exit.has_code(125).stderr.contains("Permission denied") && exit.stdout.is_empty(),
            "{exit:?}"
        );
    }
    assert_eq!(fs::read_dir(host.home.path().join("roots")).unwrap().count(), 1);
    for _ in 0..2 {
        let exit = host.correlator(setup, "run --json /dev/fd/7 --junit own.xml -- true").run();
        assert!(exit.has_code(0).stdout[0].contains(r#""type":"start""#));
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_signal_to_the_first_process_reaches_the_command_once() {
    let script = "trap 'echo USR1' USR1; trap 'exit 43' TERM; echo ready; while :; do sleep 0.02; done";
    let host = Host::new("NOPASSWD:");
    let run = host.correlator("", "run").wrapping(shell(script)).start();
    assert_eq!(run.read_line(), "ready");
    run.signal(Signal::SIGUSR1);
    assert_eq!(run.read_line(), "USR1");
    run.signal(Signal::SIGTERM);
    assert_eq!(run.finish().has_code(43).stdout, [""; 0]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn watch_finds_a_fault_and_leaves_nothing_behind_when_it_is_killed() {
    let (host, mut agent) =
        (Host::new("NOPASSWD:"), plain("client.py pipe pause initialize stale pause").start());
    assert_eq!(agent.read_line(), "paused");
    let watch =
        || host.correlator("", &format!("watch --json - --fail-on suspected --pid {}", agent.pid())).start();
    let (interrupted, killed) = (watch(), watch());
    [&interrupted, &killed].iter().for_each(|it| assert!(it.read_line().contains(r#""type":"start""#)));

    // Its output ends only when the process with the probes has gone too.
    kill(Pid::from_raw(killed.pid().cast_signed()), Signal::SIGKILL).unwrap();
    assert_eq!(killed.finish().stdout, [""; 0]);
    agent.write_line("");
    assert_eq!(agent.read_line(), "paused");
    interrupted.signal(Signal::SIGINT);
    assert!(interrupted.finish().has_code(3).stderr.contains("1 call from client.py"));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_password_is_asked_for_only_where_a_person_can_type_it() {
    let host = Host::new("PASSWD:");
    let run = || host.correlator("", "run -- echo started");
    let on_terminal = |setup| {
        python(Sdk::New, "ci/at_password_prompt.py").arg(PASSWORD).args(setup).followed_by(run()).run()
    };
    let shown = on_terminal("env -u CI").has_code(0).stdout.join("\n");
    assert!(shown.contains("correlator needs root") && shown.contains("started"), "{shown}");

    let (in_ci, piped) = (on_terminal("env CI=true"), run().run());
    let without_sudo = host.correlator("mount --bind /dev/null /usr/bin/sudo;", "run -- echo started").run();
    for (exit, cause) in
        [(in_ci, "sudo did not grant"), (piped, "sudo did not grant"), (without_sudo, "there is no sudo")]
    {
        let said = exit.has_code(125).stdout.join("\n") + &exit.stderr;
        assert!(said.contains(cause) && said.contains("NOPASSWD") && !said.contains("started"), "{said}");
    }
    host.correlator("", "run --help").run().has_code(0);
    host.correlator("", "run --no-such-flag").run().has_code(2);
}
