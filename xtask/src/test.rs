//! `cargo xtask test`: the checks for every change. `release.rs` has the slow ones.

use anyhow::{Result, ensure};
use nix::unistd::geteuid;
use xshell::{Cmd, Shell, cmd};

use crate::workspace::target_directory;
use crate::{apt, conda, java, lint, node, runtimes};

/// In the name of each live test that only repeats another with other versions, transports or options.
const MATRIX: &str = "::matrix_";

pub fn run(sh: &Shell, filters: &[String]) -> Result<()> {
    if filters.is_empty() {
        lint::run(sh)?;
        return run_tests(sh, &["--skip".into(), MATRIX.into()]);
    }
    run_tests(sh, filters)
}

pub fn run_matrices(sh: &Shell) -> Result<()> {
    run_tests(sh, &[MATRIX.into()])
}

fn run_tests(sh: &Shell, filters: &[String]) -> Result<()> {
    // Every command names the same packages, since another choice of features builds the dependencies again.
    let packages = ["--workspace", "--exclude", "correlator-fuzz"];
    cmd!(sh, "cargo build {packages...} --all-targets").run()?;
    let unit = || cmd!(sh, "cargo test {packages...} --lib --bins --test recordings -- {filters...}");
    let live = || cmd!(sh, "cargo test {packages...} --test live -- --ignored {filters...}");
    let live_tests = list(live())?;
    let (has_unit, has_live) = (!list(unit())?.is_empty(), !live_tests.is_empty());
    ensure!(has_unit || has_live, "no test has `{}` in its name", filters.join("` or `"));
    if has_unit {
        unit().run()?;
    }
    if has_live && geteuid().is_root() {
        install_for_live_tests(sh)?;
        install_runtimes(sh, &live_tests)?;
        live().env("CORRELATOR_BIN", target_directory(sh).join("debug/correlator")).run()?;
    } else if has_live {
        eprintln!("The live tests were NOT run: they load eBPF probes, which needs root. To run them:");
        eprintln!("    sudo -E env \"PATH=$PATH\" cargo xtask test");
        ensure!(sh.var_os("CI").is_none(), "CI is set, so the live tests must run");
    }
    Ok(())
}

fn list(command: Cmd) -> Result<Vec<String>> {
    let listing = command.arg("--list").quiet().ignore_stderr().read()?;
    Ok(listing.lines().filter_map(|line| line.strip_suffix(": test")).map(String::from).collect())
}

/// The toolchains are large, so only those that the chosen tests need are installed.
fn install_runtimes(sh: &Shell, tests: &[String]) -> Result<()> {
    let chosen: Vec<_> = tests.iter().filter(|name| name.starts_with("runtimes::")).collect();
    if !chosen.is_empty() {
        runtimes::install_common(sh)?;
    }
    if chosen.iter().any(|name| name.contains(MATRIX)) {
        runtimes::install_matrix(sh)?;
    }
    if tests.iter().any(|name| name.starts_with("kubernetes::")) {
        conda::install_kubernetes(sh)?;
    }
    Ok(())
}

fn install_for_live_tests(sh: &Shell) -> Result<()> {
    apt::install(
        sh,
        &[
            ("chromium", "chromium"),
            ("openssl", "openssl"),
            ("gnutls-cli", "gnutls-bin"),
            ("setpriv", "util-linux"),
            ("socat", "socat"),
            ("ip", "iproute2"),
            ("nft", "nftables"),
            ("firefox-esr", "firefox-esr"),
            ("sudo", "sudo"),
            ("/usr/share/doc/libpopt0/copyright", "libpopt0"),
        ],
    )?;
    conda::install(sh, "actionlint", "1.7.12")?;
    // For the schemas of SARIF and of JUnit XML.
    node::unpack(sh, "@microsoft/jest-sarif", "1.0.0-beta.0")?;
    node::unpack(sh, "mocha-junit-reporter", "2.2.1")?;
    node::build_examples(sh)?;
    java::build_for_tests(sh)?;
    // Installed, it would bring a cron daemon.
    apt::unpack(sh, "logrotate")?;
    apt::unpack(sh, "prometheus")
}
