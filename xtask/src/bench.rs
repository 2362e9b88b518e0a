//! `cargo xtask bench`: builds correlator, the copy-only probe and the harness in `bench/`, and runs that.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use nix::unistd::geteuid;
use xshell::{Shell, cmd};

use crate::workspace::{build_correlator, cargo_on_probes};
use crate::{apt, python};

pub fn run(sh: &Shell, arguments: &[String]) -> Result<()> {
    ensure!(
        geteuid().is_root(),
        r#"the benchmark loads probes: run sudo -E env "PATH=$PATH" cargo xtask bench"#
    );
    apt::install(sh, &[("strace", "strace")])?;
    cargo_on_probes(sh, "build", "floor", "x86_64").run()?;
    let (harness, python) = (build_harness(sh)?, python::program("new", "python"));
    let correlator = harness.with_file_name("correlator");
    let floor = "target/probes-x86_64/bpfel-unknown-none/probes/floor";
    let measure = cmd!(sh, "{harness} measure --correlator {correlator} --floor {floor} --python {python}");
    Ok(measure.args(arguments).env("PYTHONPATH", sh.current_dir().join("demo")).run()?)
}

/// Ten million calls take minutes unless they are optimised.
pub fn soak(sh: &Shell) -> Result<()> {
    let harness = build_harness(sh)?;
    Ok(cmd!(sh, "{harness} soak").run()?)
}

fn build_harness(sh: &Shell) -> Result<PathBuf> {
    let correlator = build_correlator(sh)?;
    cmd!(sh, "cargo build --release --package correlator-bench").run()?;
    Ok(correlator.with_file_name("correlator-bench"))
}
