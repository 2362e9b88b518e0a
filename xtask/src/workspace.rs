//! Where things are in the checkout.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// A shell whose relative paths start at the root of the workspace.
pub fn shell() -> Result<Shell> {
    forget_own_package();
    let sh = Shell::new()?;
    sh.change_dir(root());
    Ok(sh)
}

/// `cargo run` describes xtask in these variables. Some build scripts watch them, and would run again each
/// time that `cargo` and `cargo xtask` take turns.
#[expect(unsafe_code, reason = "xshell cannot remove a variable for all its commands")]
fn forget_own_package() {
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            // SAFETY: no other thread has been started.
            unsafe { std::env::remove_var(name) };
        }
    }
}

/// Makes a release build, and returns the path of the binary.
pub fn build_correlator(sh: &Shell) -> Result<PathBuf> {
    cmd!(sh, "cargo build --package correlator --release").run()?;
    Ok(target_directory(sh).join("release/correlator"))
}

/// The same, with glibc linked in. Only the last step differs, so the two share their dependencies.
fn build_static(sh: &Shell) -> Result<PathBuf> {
    cmd!(sh, "cargo rustc --package correlator --bin correlator --release -- -Ctarget-feature=+crt-static")
        .run()?;
    Ok(target_directory(sh).join("release/correlator"))
}

pub fn target_directory(sh: &Shell) -> PathBuf {
    root().join(sh.var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// Which build of correlator a task takes.
#[derive(clap::Args, Default)]
pub struct Binary {
    /// Take this binary [default: make a static release build]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

impl Binary {
    pub fn build(&self, sh: &Shell) -> Result<PathBuf> {
        match &self.binary {
            Some(path) => Ok(std::path::absolute(path)?),
            None => build_static(sh),
        }
    }
}

/// The probes compile only for the BPF target, which `--workspace` does not reach.
///
/// The flags and the directory are those of `correlator/build.rs`, so that `core` is built once.
pub fn cargo_on_probes<'a>(sh: &'a Shell, command: &str, name: &str, architecture: &str) -> Cmd<'a> {
    cmd!(sh, "cargo {command} --package correlator-ebpf --features {name} --bin {name} --profile probes")
        .args(["--target", "bpfel-unknown-none", "-Zbuild-std=core", "--target-dir"])
        .arg(format!("target/probes-{architecture}"))
        .env("RUSTC_BOOTSTRAP", "1")
        .env(
            "RUSTFLAGS",
            format!(r#"--cfg=bpf_target_arch="{architecture}" -Clink-arg=--btf -Ctarget-cpu=v3"#),
        )
}
