//! correlator and its tests, built for a guest.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;
use xshell::{Cmd, Shell, cmd};

use crate::apt;
use crate::workspace::Binary;

const TESTS: [&str; 6] = ["--test", "live", "--test", "guest", "--test", "debian"];

pub struct Programs {
    /// By name: `correlator`, and each test program.
    pub executables: BTreeMap<String, PathBuf>,
    pub strip: &'static str,
}

pub fn for_x86_64(sh: &Shell, binary: &Binary) -> Result<Programs> {
    let mut executables =
        executables(cmd!(sh, "cargo build --workspace --exclude correlator-fuzz {TESTS...}"))?;
    executables.insert("correlator".into(), binary.build(sh)?);
    Ok(Programs { executables, strip: "strip" })
}

/// Not optimised, which saves minutes and leaves the probes as they are.
pub fn for_arm64(sh: &Shell) -> Result<Programs> {
    const LINKER: &str = "aarch64-linux-gnu-gcc";
    let libc = ("/usr/aarch64-linux-gnu/lib/libc.a", "libc6-dev-arm64-cross");
    apt::install(sh, &[(LINKER, "gcc-aarch64-linux-gnu"), libc])?;
    // The standard library comes from the source that the probes need anyway, and building it is unstable.
    let build =
        cmd!(sh, "cargo build -Zbuild-std --target aarch64-unknown-linux-gnu --target-dir target/arm64")
            .args([
                "--config",
                "profile.dev.debug=false",
                "--package",
                "correlator",
                "--package",
                "correlator-tests",
            ])
            .args(["--bin", "correlator"])
            .args(TESTS)
            .env("RUSTC_BOOTSTRAP", "1")
            .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", LINKER);
    Ok(Programs { executables: executables(build)?, strip: "aarch64-linux-gnu-strip" })
}

fn executables(build: Cmd) -> Result<BTreeMap<String, PathBuf>> {
    let messages = build.arg("--message-format=json-render-diagnostics").read()?;
    let executable = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        Some((message["target"]["name"].as_str()?.into(), message["executable"].as_str()?.into()))
    };
    Ok(messages.lines().filter_map(executable).collect())
}
