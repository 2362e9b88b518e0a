//! What `cargo xtask dist` has left in `target/dist`, unpacked outside the checkout.

use std::fs;
use std::path::{Path, PathBuf};

use correlator_tests::{Observer, Program, plain, shell};
use tempfile::TempDir;

fn package(ending: &str) -> PathBuf {
    let dist = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/dist");
    let mut files = fs::read_dir(dist).into_iter().flatten().map(|entry| entry.unwrap().path());
    files.find(|path| path.to_string_lossy().ends_with(ending)).expect("no package: run `cargo xtask dist`")
}

fn installed() -> TempDir {
    let root = TempDir::new().unwrap();
    Program::new("dpkg-deb").arg("--extract").arg(package(".deb")).arg(root.path()).run().has_code(0);
    root
}

#[test]
#[ignore = "needs root and the packages: cargo xtask release-check"]
fn installed_binary_finds_a_fault_with_the_packaged_configuration() {
    let root = installed();
    let correlator = shell(r#"cd "$1" && shift && exec usr/bin/correlator "$@""#).arg(root.path());
    let correlator = correlator.args("run --config etc/correlator/correlator.toml");
    let report = Observer::run(correlator, plain("client.py pipe initialize stale stale")).finish();
    report.has_only("session_scoped_context", "suspected", 2);
}

#[test]
#[ignore = "needs the packages: cargo xtask release-check"]
fn tarball_has_the_same_files() {
    let (root, unpacked) = (installed(), TempDir::new().unwrap());
    let tar = Program::new("tar").args("--extract --strip-components=1 -f").arg(package(".tar.gz"));
    tar.arg("-C").arg(unpacked.path()).run().has_code(0);
    let diff = Program::new("diff").args("--recursive --brief").arg(root.path()).arg(unpacked.path()).run();
    assert_eq!(diff.code, Some(0), "{diff:?}");
}

#[test]
#[ignore = "needs the packages: cargo xtask release-check"]
fn installed_agent_hooks_a_jvm() {
    let root = installed();
    let agent = root.path().join("usr/share/correlator/correlator-agent.jar");
    let java = Program::new("java").arg(format!("-javaagent:{}", agent.display()));
    let exit = java.args("-Xlog:class+load --version").run();
    assert!(!exit.has_code(0).stderr.contains("correlator-agent"), "{}", exit.stderr);
    assert!(exit.stdout.iter().any(|line| line.contains("sun.security.ssl.CorrelatorHook")));
}

#[test]
#[ignore = "needs the packages: cargo xtask release-check"]
fn unit_is_valid_and_hardened() {
    let root = installed();
    // systemd looks for the program, and for the manual page, on this machine.
    let unit = root.path().join("usr/lib/systemd/system/correlator.service");
    let start = format!("ExecStart={}/", root.path().display());
    fs::write(&unit, fs::read_to_string(&unit).unwrap().replace("ExecStart=/", &start)).unwrap();
    let analyze = Program::new("systemd-analyze").env("MANPATH", root.path().join("usr/share/man"));
    let verdict = analyze.clone().arg("verify").arg(&unit).run();
    // An unknown setting is only a warning.
    assert!(!verdict.has_code(0).stderr.contains("correlator.service"), "{verdict:?}");
    // An exposure of at most 3 out of 10.
    let exposure = analyze.args("security --offline=yes --threshold=30").arg(&unit).run();
    assert_eq!(exposure.code, Some(0), "{}", exposure.stdout.join("\n"));
}

#[test]
#[ignore = "needs the packages: cargo xtask release-check"]
fn manual_and_completions_know_the_options() {
    let root = installed();
    let share = root.path().join("usr/share");
    let manual = Program::new("man").arg("correlator-watch").env("MANPATH", share.join("man")).run();
    assert!(manual.has_code(0).stdout.concat().contains("--cgroup"), "{manual:?}");

    let script = r#"source "$0"; COMP_WORDS=(correlator watch --cg); COMP_CWORD=2
        _correlator correlator --cg watch; echo "${COMPREPLY[@]}""#;
    let bash =
        Program::new("bash").arg("-c").arg(script).arg(share.join("bash-completion/completions/correlator"));
    assert_eq!(bash.run().stdout, ["--cgroup"]);
    for file in ["zsh/vendor-completions/_correlator", "fish/vendor_completions.d/correlator.fish"] {
        assert!(fs::read_to_string(share.join(file)).unwrap().contains("cgroup"), "{file}");
    }
}
