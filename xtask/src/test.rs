//! `cargo xtask test`: every check, the quickest first.

use anyhow::{Result, ensure};
use nix::unistd::geteuid;
use xshell::{Shell, cmd};

use crate::python;
use crate::workspace::{Profile, build_correlator};

pub fn run(sh: &Shell, filters: &[String]) -> Result<()> {
    lint_python(sh)?;
    lint_rust(sh)?;
    cmd!(sh, "cargo test --workspace").run()?;
    run_live_tests(sh, filters)
}

fn lint_python(sh: &Shell) -> Result<()> {
    let ruff = python::program("tools", "ruff");
    cmd!(sh, "{ruff} check").run()?;
    cmd!(sh, "{ruff} format --check").run()?;
    let mypy = python::program("tools", "mypy");
    let interpreter = python::program("new", "python");
    Ok(cmd!(sh, "{mypy} --python-executable {interpreter}").run()?)
}

fn lint_rust(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo fmt --all --check").run()?;
    cmd!(sh, "cargo clippy --workspace --all-targets -- -D warnings").run()?;
    // The probes compile only for the BPF target, which `--workspace` does not reach.
    cmd!(sh, "cargo clippy --package correlator-ebpf --features probes --bin probes --profile probes")
        .args(["--target", "bpfel-unknown-none", "-Zbuild-std=core", "--target-dir", "target/probes-lint"])
        .args(["--", "-D", "warnings"])
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTFLAGS", r#"--cfg=bpf_target_arch="x86_64""#)
        .run()?;
    Ok(())
}

fn run_live_tests(sh: &Shell, filters: &[String]) -> Result<()> {
    if !geteuid().is_root() {
        eprintln!("The live tests were NOT run: they load eBPF probes, which needs root. To run them:");
        eprintln!("    sudo -E env \"PATH=$PATH\" cargo xtask test");
        ensure!(sh.var_os("CI").is_none(), "CI is set, so the live tests must run");
        return Ok(());
    }
    let binary = build_correlator(sh, Profile::Debug)?;
    cmd!(sh, "cargo test --package correlator-tests --test live -- --ignored {filters...}")
        .env("CORRELATOR_BIN", binary)
        .run()?;
    Ok(())
}
