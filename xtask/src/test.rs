//! `cargo xtask test`: every check, the quickest first.

use anyhow::{Result, ensure};
use nix::unistd::geteuid;
use xshell::{Shell, cmd};

use crate::workspace::{Binary, Profile, build_correlator, cargo_on_probes};
use crate::{bench, dist, node, python, vm};

pub fn run(sh: &Shell, filters: &[String]) -> Result<()> {
    lint_python(sh)?;
    lint_page(sh)?;
    lint_rust(sh)?;
    cmd!(sh, "cargo test --workspace").run()?;
    run_live_tests(sh, filters)?;
    if filters.is_empty() {
        test_release(sh)?;
        bench::soak(sh)?;
    }
    Ok(())
}

fn lint_python(sh: &Shell) -> Result<()> {
    let ruff = python::program("tools", "ruff");
    cmd!(sh, "{ruff} check").run()?;
    cmd!(sh, "{ruff} format --check").run()?;
    let mypy = python::program("tools", "mypy");
    let interpreter = python::program("new", "python");
    Ok(cmd!(sh, "{mypy} --python-executable {interpreter}").run()?)
}

fn lint_page(sh: &Shell) -> Result<()> {
    let tsc = node::commands().join("tsc");
    Ok(cmd!(sh, "{tsc} --project correlator/src/output/report/page").run()?)
}

fn lint_rust(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo fmt --all --check").run()?;
    cmd!(sh, "cargo clippy --workspace --all-targets -- -D warnings").run()?;
    for name in ["probes", "floor"] {
        cargo_on_probes(sh, "clippy", name, "x86_64").args(["--", "-D", "warnings"]).run()?;
    }
    lint_fuzz_targets(sh)?;
    // No test runs on arm64, so this is all that keeps its probes whole.
    Ok(cargo_on_probes(sh, "build", "probes", "aarch64").run()?)
}

/// They are a workspace of their own, which takes this one's versions.
fn lint_fuzz_targets(sh: &Shell) -> Result<()> {
    sh.copy_file("Cargo.lock", "fuzz/Cargo.lock")?;
    cmd!(sh, "cargo fmt --manifest-path fuzz/Cargo.toml --check").run()?;
    let clippy = cmd!(sh, "cargo clippy --manifest-path fuzz/Cargo.toml --target-dir target/fuzz");
    Ok(clippy.args(["--", "-D", "warnings"]).env("RUSTFLAGS", "--cfg=fuzzing").run()?)
}

/// The packages, and their binary on older kernels.
fn test_release(sh: &Shell) -> Result<()> {
    dist::run(sh, &Binary::default())?;
    let needing_root = if geteuid().is_root() { &[][..] } else { &["--skip", "installed_binary"] };
    cmd!(sh, "cargo test --package correlator-tests --test package -- --ignored {needing_root...}").run()?;
    vm::run(sh, &vm::Options::default())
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
