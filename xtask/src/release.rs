//! `cargo xtask release-check`: the checks that are too slow for every change.

use anyhow::{Result, ensure};
use nix::unistd::geteuid;
use xshell::{Shell, cmd};

use crate::workspace::{Binary, cargo_on_probes};
use crate::{apt, bench, dist, fuzz, test, vm};

pub fn check(sh: &Shell) -> Result<()> {
    ensure!(
        geteuid().is_root(),
        r#"the packaged binary loads probes: run sudo -E env "PATH=$PATH" cargo xtask release-check"#
    );
    // No test runs on arm64, so this is all that keeps its probes whole.
    cargo_on_probes(sh, "build", "probes", "aarch64").run()?;
    test::run_matrices(sh)?;
    test_packages(sh)?;
    vm::run(sh, &vm::Options::default())?;
    bench::soak(sh)?;
    cmd!(sh, "cargo test --release --package correlator-engine --lib -- --ignored in_a_million_calls")
        .run()?;
    fuzz::run(sh, &fuzz::Options::default())
}

fn test_packages(sh: &Shell) -> Result<()> {
    apt::install(sh, &[("man", "man-db"), ("systemd-analyze", "systemd")])?;
    dist::run(sh, &Binary::default())?;
    Ok(cmd!(sh, "cargo test --package correlator-tests --test package -- --ignored").run()?)
}
