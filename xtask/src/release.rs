//! `cargo xtask release-check`: the checks that are too slow for every change.

use anyhow::{Result, ensure};
use nix::unistd::geteuid;
use xshell::{Shell, cmd};

use crate::workspace::Binary;
use crate::{apt, bench, dist, fuzz, test, vm};

pub fn check(sh: &Shell) -> Result<()> {
    ensure!(
        geteuid().is_root(),
        r#"the packaged binary loads probes: run sudo -E env "PATH=$PATH" cargo xtask release-check"#
    );
    test::run_matrices(sh)?;
    test_packages(sh)?;
    vm::run(sh, &vm::Options::default())?;
    bench::soak(sh)?;
    let slow = ["in_a_million_calls", "for_many_seeds"];
    cmd!(sh, "cargo test --release --package correlator-engine --lib -- --ignored {slow...}").run()?;
    fuzz::run(sh, &fuzz::Options::default())
}

fn test_packages(sh: &Shell) -> Result<()> {
    apt::install(
        sh,
        &[("man", "man-db"), ("systemd-analyze", "systemd"), ("skopeo", "skopeo"), ("umoci", "umoci")],
    )?;
    let build = || dist::run(sh, &Binary::default()).and_then(|()| Ok(sh.read_binary_file(dist::image())?));
    ensure!(build()? == build()?, "two builds of the image differ");
    Ok(cmd!(sh, "cargo test --package correlator-tests --test package -- --ignored").run()?)
}
