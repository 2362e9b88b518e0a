//! `cargo xtask setup`: the Rust tools that build the probes, and the agents' packages.
//!
//! A task that needs system packages installs them itself.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use crate::{node, python};

/// This release borrows rustc's own LLVM, so it needs none on the system, and it moves together
/// with `rust-toolchain.toml`.
const BPF_LINKER_VERSION: &str = "0.10.3";

pub fn rust_linters(sh: &Shell) -> Result<()> {
    for (subcommand, component) in [("fmt", "rustfmt"), ("clippy", "clippy")] {
        if output_of(cmd!(sh, "cargo {subcommand} --version")).is_none() {
            cmd!(sh, "rustup component add {component}").run()?;
        }
    }
    Ok(())
}

/// What it takes to build correlator and run it on agents.
pub fn for_running(sh: &Shell) -> Result<()> {
    for_building(sh)?;
    python::install(sh)?;
    node::install(sh)
}

pub fn for_building(sh: &Shell) -> Result<()> {
    install_rust_source(sh)?;
    install_crate(sh, "bpf-linker", BPF_LINKER_VERSION)
}

/// The BPF target has no prebuilt `core`, so the probe build compiles it from source.
fn install_rust_source(sh: &Shell) -> Result<()> {
    let sysroot = PathBuf::from(cmd!(sh, "rustc --print sysroot").read()?);
    let rustlib = sysroot.join("lib/rustlib");
    if rustlib.join("src/rust/library/core").exists() {
        return Ok(());
    }
    if cmd!(sh, "rustup component add rust-src").run().is_ok() {
        return Ok(());
    }
    output_of(cmd!(sh, "micromamba --version"))
        .context("the probes need Rust's source: run `rustup component add rust-src`")?;
    copy_rust_source_from_conda(sh, &rustlib)
}

/// For machines where rustup cannot download: conda-forge packages the same tree.
fn copy_rust_source_from_conda(sh: &Shell, rustlib: &Path) -> Result<()> {
    let banner = cmd!(sh, "rustc --version").read()?;
    let version = banner.split(' ').nth(1).context("`rustc --version` names no version")?;
    let scratch = sh.create_temp_dir()?;
    let prefix = scratch.path().join("rust-src");
    cmd!(sh, "micromamba create --yes --quiet --no-deps -p {prefix} -c conda-forge rust-src={version}")
        .run()?;
    Ok(cmd!(sh, "cp -RL {prefix}/lib/rustlib/src {rustlib}").run()?)
}

pub fn install_crate(sh: &Shell, name: &str, version: &str) -> Result<()> {
    let installed = output_of(cmd!(sh, "{name} --version")).unwrap_or_default();
    if !installed.split_whitespace().any(|word| word == version) {
        cmd!(sh, "cargo install {name}@{version} --locked").run()?;
    }
    Ok(())
}

/// What the command prints, if it exists and succeeds.
fn output_of(command: Cmd) -> Option<String> {
    command.ignore_stderr().read().ok()
}
