//! `cargo xtask test`: the checks for every change. `release.rs` has the slow ones.

use anyhow::{Result, ensure};
use nix::unistd::geteuid;
use xshell::{Cmd, Shell, cmd};

use crate::workspace::target_directory;
use crate::{apt, lint};

const AS_ROOT: &str = r#"sudo -E env "PATH=$PATH" cargo xtask test"#;

pub fn run(sh: &Shell, filters: &[String]) -> Result<()> {
    if filters.is_empty() {
        lint::run(sh)?;
    }
    // Every command names the same packages, since another choice of features builds the dependencies again.
    cmd!(sh, "cargo build --workspace --exclude correlator-fuzz --all-targets").run()?;
    let tests =
        |targets: &[&str]| cmd!(sh, "cargo test --workspace --exclude correlator-fuzz {targets...} --");
    let unit = || tests(&["--lib"]).args(filters);
    let live = || tests(&["--test", "live"]).arg("--ignored").args(filters);
    let (has_unit, has_live) = (has_tests(unit())?, has_tests(live())?);
    ensure!(has_unit || has_live, "no test has `{}` in its name", filters.join("` or `"));
    if has_unit {
        unit().run()?;
    }
    if has_live && geteuid().is_root() {
        install_for_live_tests(sh)?;
        live().env("CORRELATOR_BIN", target_directory(sh).join("debug/correlator")).run()?;
    } else if has_live {
        eprintln!("The live tests were NOT run: they load eBPF probes, which needs root. To run them:");
        eprintln!("    {AS_ROOT}");
        ensure!(sh.var_os("CI").is_none(), "CI is set, so the live tests must run");
    }
    Ok(())
}

fn has_tests(command: Cmd) -> Result<bool> {
    let listing = command.arg("--list").quiet().ignore_stderr().read()?;
    Ok(listing.lines().any(|line| line.ends_with(": test")))
}

fn install_for_live_tests(sh: &Shell) -> Result<()> {
    apt::install(sh, &[("chromium", "chromium"), ("openssl", "openssl"), ("setpriv", "util-linux")])?;
    apt::unpack(sh, "prometheus")
}
