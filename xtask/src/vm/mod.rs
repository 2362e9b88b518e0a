//! `cargo xtask vm`: tests on other kernels and on arm64, in QEMU guests with no disk and no network.
//!
//! Emulation is in software, so it needs neither root nor KVM.

mod guests;
mod image;
mod programs;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use xshell::{Shell, cmd};

use crate::apt;
use crate::workspace::Binary;
use guests::Guest;

/// The last line of `init.sh`, if all went well.
const PASSED: &str = "guest: passed";
/// Turns a hung guest into a failure.
const PATIENCE: &str = "45m";

#[derive(clap::Args, Default)]
pub struct Options {
    /// Boot only this guest; repeatable
    #[arg(long)]
    guest: Vec<Guest>,
    /// Boot this kernel image in place of the guest's own
    #[arg(long, value_name = "VMLINUZ", requires = "guest")]
    kernel: Option<PathBuf>,
    #[command(flatten)]
    binary: Binary,
    /// Run only the tests whose names contain one of these
    filters: Vec<String>,
}

pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    apt::install(sh, &[("cpio", "cpio"), ("strip", "binutils")])?;
    let mut failed = Vec::new();
    for &guest in if options.guest.is_empty() { Guest::value_variants() } else { &options.guest } {
        let kernel = match &options.kernel {
            Some(kernel) => std::path::absolute(kernel)?,
            None => guest.kernel(sh)?,
        };
        let programs = if guest.is_arm() {
            programs::for_arm64(sh)?
        } else {
            programs::for_x86_64(sh, &options.binary)?
        };
        let scratch = sh.create_temp_dir()?;
        let archive = image::build(sh, guest, &programs, &options.filters, scratch.path())?;
        if !boot(sh, guest, &kernel, &archive)? {
            failed.push(guest);
        }
    }
    ensure!(failed.is_empty(), "tests failed in {failed:?}");
    Ok(())
}

/// Shows the guest's console, and returns whether its tests passed.
fn boot(sh: &Shell, guest: Guest, kernel: &Path, archive: &Path) -> Result<bool> {
    let (qemu, package, machine, console) = if guest.is_arm() {
        // A newer processor signs its pointers, which is slow to emulate.
        ("qemu-system-aarch64", "qemu-system-arm", ["-machine", "virt", "-cpu", "cortex-a72"], "ttyAMA0")
    } else {
        ("qemu-system-x86_64", "qemu-system-x86", ["-machine", "pc", "-cpu", "qemu64"], "ttyS0")
    };
    apt::install(sh, &[(qemu, package)])?;
    // By the host's clock, an emulated arm64 copies a few MiB more slowly than the two ends of a write are waited for.
    // So its clock counts a nanosecond for each instruction.
    let clock = if guest.is_arm() { &["-icount", "shift=0"][..] } else { &[] };
    // The tests that take a whole machine refuse to run without the last word.
    let arguments = format!("console={console} quiet panic=-1 mitigations=off correlator_guest=1");
    let qemu = cmd!(sh, "timeout --foreground {PATIENCE} {qemu} {machine...} -accel tcg -smp 1 -m 3G")
        .args(clock)
        .args(["-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot"])
        .args([Path::new("-kernel"), kernel, Path::new("-initrd"), archive])
        .args(["-append", &arguments]);
    eprintln!("$ {qemu}");
    let mut qemu = Command::from(qemu).stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let (mut has_tested, mut passed) = (false, false);
    for line in BufReader::new(qemu.stdout.take().context("QEMU has no output")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
        eprintln!("{line}");
        has_tested |= line.ends_with("... ok");
        passed |= line == PASSED;
    }
    Ok(qemu.wait()?.success() && has_tested && passed)
}
