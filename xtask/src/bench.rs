//! `cargo xtask bench`: builds this correlator and the released one, the copy-only probe and the harness in
//! `bench/`, and runs that.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::unistd::geteuid;
use xshell::{Shell, cmd};

use crate::workspace::{build_correlator, cargo_on_probes, root, target_directory};
use crate::{apt, conda, java, python, runtimes, stamp};

/// The commit that is measured beside this one.
const RELEASED: &str = "5637f43";

/// Added to the released `correlator::feed`, which the binary does not use, to match `bench/src/feed.rs`.
const FEED_ADDITIONS: &str =
    "pub use End as Descriptor;\nimpl Feed { pub fn now(&self) -> u64 { self.now.0 } }\n";
const RELEASED_FEED: &str = "pub use correlator::feed::{Descriptor, Feed};\n";

pub fn run(sh: &Shell, arguments: &[String]) -> Result<()> {
    ensure!(
        geteuid().is_root(),
        r#"the benchmark loads probes: run sudo -E env "PATH=$PATH" cargo xtask bench"#
    );
    apt::install(sh, &[("strace", "strace")])?;
    let groups: Vec<_> = arguments.iter().filter(|word| word.starts_with(char::is_alphabetic)).collect();
    if groups.iter().any(|group| *group == "fleet") {
        apt::install(sh, &[("openssl", "openssl")])?;
    }
    if groups.is_empty() || groups.iter().any(|group| *group == "tls") {
        apt::install(sh, &[("openssl", "openssl")])?;
        java::build_for_tests(sh)?;
        runtimes::install_common(sh)?;
        runtimes::build_rustls_releases(sh)?;
    }
    if groups.is_empty() || groups.iter().any(|group| *group == "pods") {
        apt::install(sh, &[("openssl", "openssl")])?;
        conda::install_kubernetes(sh)?;
    }
    cargo_on_probes(sh, "build", "floor", "x86_64").run()?;
    let (released, harness, correlator) = (build_released(sh)?, build_harness(sh)?, build_correlator(sh)?);
    let floor = "target/probes-x86_64/bpfel-unknown-none/probes/floor";
    let python = python::program("new", "python");
    Ok(cmd!(sh, "{harness} measure --correlator {correlator} --floor {floor} --python {python}")
        .args(["--released", RELEASED])
        .arg("--released-correlator")
        .arg(released.join("correlator"))
        .arg("--released-bench")
        .arg(released.join("correlator-bench"))
        .args(arguments)
        .env("PYTHONPATH", sh.current_dir().join("demo"))
        .run()?)
}

/// Ten million calls take minutes unless they are optimised.
pub fn soak(sh: &Shell) -> Result<()> {
    let harness = build_harness(sh)?;
    Ok(cmd!(sh, "{harness} soak").run()?)
}

fn build_harness(sh: &Shell) -> Result<PathBuf> {
    cmd!(sh, "cargo build --release --package correlator-bench").run()?;
    Ok(target_directory(sh).join("release/correlator-bench"))
}

/// Builds the released binary, and today's harness against the released engine. Returns their directory.
fn build_released(sh: &Shell) -> Result<PathBuf> {
    let target = target_directory(sh);
    let checkout = target.join("released").join(RELEASED);
    stamp::install_once(sh, &checkout, FEED_ADDITIONS, || check_out(sh, &checkout))?;
    copy_harness(sh, &root().join("bench/src"), &checkout.join("bench/src"))?;
    let _inside = sh.push_dir(&checkout);
    // The dependencies are shared with this build, and only the binaries go to a directory of their own.
    cmd!(sh, "cargo build --release --package correlator --package correlator-bench --target-dir target")
        .env("CARGO_BUILD_BUILD_DIR", &target)
        .run()?;
    Ok(checkout.join("target/release"))
}

fn check_out(sh: &Shell, checkout: &Path) -> Result<()> {
    let archive = cmd!(sh, "git archive {RELEASED}").output().context("the benchmark needs git's history")?;
    sh.create_dir(checkout)?;
    let _inside = sh.push_dir(checkout);
    cmd!(sh, "tar --extract --exclude bench/src").stdin(archive.stdout).run()?;
    // With the same version, cargo would take this checkout's packages for the released ones.
    let manifest = sh.read_file("Cargo.toml")?;
    sh.write_file("Cargo.toml", manifest.replacen("\nversion = \"0.1.0", "\nversion = \"0.1.0-released", 1))?;
    let feed = "correlator/src/feed.rs";
    Ok(sh.write_file(feed, sh.read_file(feed)? + FEED_ADDITIONS)?)
}

/// Leaves unchanged files alone, so that cargo does not build them again.
fn copy_harness(sh: &Shell, from: &Path, to: &Path) -> Result<()> {
    for path in sh.read_dir(from)? {
        let copy = to.join(path.strip_prefix(from)?);
        if path.is_dir() {
            copy_harness(sh, &path, &copy)?;
            continue;
        }
        let text = if path.ends_with("src/feed.rs") { RELEASED_FEED.into() } else { sh.read_file(&path)? };
        if !sh.read_file(&copy).is_ok_and(|copied| copied == text) {
            sh.write_file(copy, text)?;
        }
    }
    Ok(())
}
