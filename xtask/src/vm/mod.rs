//! `cargo xtask vm`: the capture tests on older kernels, in QEMU guests with no disk and no network.
//!
//! Emulation is in software, so it needs neither root nor KVM.

mod image;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::apt;
use crate::workspace::Binary;

const KERNEL_PACKAGES: [&str; 2] = ["linux-image-cloud-amd64", "linux-image-6.12-cloud-amd64"];
/// The live tests that depend on the kernel, and need no more than Python's standard library.
const TESTS: [&str; 14] = [
    "capture::",
    "descriptors::a_blocked_read",
    "pipes::",
    "rare_calls::",
    "io_uring::",
    "targets::",
    "privilege::",
    "service::",
    "doctor::host_that_is_fit",
    "uprobes::a_large_call",
    "uprobes::only_a_target",
    "uprobes::tls_is_read_after",
    "uprobes::watch_outlasts",
    "signals::a_signal_to_the_group",
];
/// The last line of `init.sh`, if all went well.
const PASSED: &str = "guest: passed";
/// Turns a hung guest into a failure.
const PATIENCE: &str = "30m";

#[derive(clap::Args, Default)]
pub struct Options {
    /// Boot this x86-64 kernel image, not Debian's 6.1 and 6.12; repeatable
    #[arg(long, value_name = "VMLINUZ")]
    kernel: Vec<PathBuf>,
    #[command(flatten)]
    binary: Binary,
    /// Run only the live tests whose names contain one of these
    filters: Vec<String>,
}

fn install(sh: &Shell) -> Result<()> {
    apt::install(
        sh,
        &[
            ("qemu-system-x86_64", "qemu-system-x86"),
            ("cpio", "cpio"),
            ("busybox", "busybox"),
            ("openssl", "openssl"),
            ("setpriv", "util-linux"),
            ("strip", "binutils"),
            ("systemctl", "systemd"),
        ],
    )?;
    KERNEL_PACKAGES.iter().try_for_each(|package| apt::unpack(sh, package))
}

pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    install(sh)?;
    let binary = options.binary.build(sh)?;
    let filters = if options.filters.is_empty() { TESTS.join(" ") } else { options.filters.join(" ") };
    let image = image::build(sh, &binary, &filters)?;
    let kernels = if options.kernel.is_empty() { debian_kernels(sh)? } else { options.kernel.clone() };
    let mut failed = Vec::new();
    for kernel in kernels {
        if !boot(sh, &std::path::absolute(&kernel)?, &image)? {
            failed.push(kernel);
        }
    }
    ensure!(failed.is_empty(), "tests failed on {failed:?}");
    Ok(())
}

fn debian_kernels(sh: &Shell) -> Result<Vec<PathBuf>> {
    let image_of = |package: &&str| {
        let files = sh.read_dir(apt::unpacked(package).join("boot"))?;
        let is_image = |file: &PathBuf| file.to_string_lossy().contains("/boot/vmlinuz-");
        files.into_iter().find(is_image).with_context(|| format!("{package} holds no kernel"))
    };
    KERNEL_PACKAGES.iter().map(image_of).collect()
}

/// Shows the guest's console, and returns whether its tests passed.
fn boot(sh: &Shell, kernel: &Path, image: &image::Image) -> Result<bool> {
    let image::Image { archive, init } = image;
    // The tests in `tests/tests/guest.rs` refuse to run without the last word.
    let arguments = format!("console=ttyS0 quiet panic=-1 mitigations=off rdinit={init} correlator_guest=1");
    let qemu = cmd!(sh, "timeout --foreground {PATIENCE} qemu-system-x86_64 -accel tcg -smp 1 -m 2G")
        .args(["-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot"])
        .args([Path::new("-kernel"), kernel, Path::new("-initrd"), archive])
        .args(["-append", &arguments]);
    eprintln!("$ {qemu}");
    let mut qemu = Command::from(qemu).stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let mut passed = false;
    for line in BufReader::new(qemu.stdout.take().context("QEMU has no output")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
        eprintln!("{line}");
        passed |= line == PASSED;
    }
    Ok(qemu.wait()?.success() && passed)
}
