//! The guests, and what runs in each.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::Shell;

use crate::apt::{self, Archive};

/// The live tests that depend on the kernel, and need no more than Python's standard library.
const LIVE_TESTS: [&str; 17] = [
    "capture::",
    "descriptors::a_blocked_read",
    "pipes::",
    "rare_calls::",
    "io_uring::",
    "targets::",
    "selectors::",
    "keeper::",
    "loss::lost_events_blind",
    "privilege::",
    "service::",
    "doctor::host_that_is_fit",
    "uprobes::a_large_call",
    "uprobes::only_a_target",
    "uprobes::tls_is_read_after",
    "uprobes::watch_outlasts",
    "signals::a_signal_to_the_group",
];
/// The test of `tests/tests/guest.rs` that needs a kernel which is too old.
const REFUSAL: &str = "a_kernel_that_lacks_features";

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Guest {
    /// Debian 11's kernel, which must be refused
    #[value(name = "5.10")]
    Linux5_10,
    /// Debian 12's kernel, with the Debian package under systemd
    #[value(name = "6.1")]
    Linux6_1,
    /// The same with Linux 6.12
    #[value(name = "6.12")]
    Linux6_12,
    /// Debian 12's kernel for arm64
    #[value(name = "arm64-6.1")]
    Arm6_1,
    /// Debian 13's kernel for arm64
    #[value(name = "arm64-6.12")]
    Arm6_12,
}

impl Guest {
    pub fn is_arm(self) -> bool {
        matches!(self, Self::Arm6_1 | Self::Arm6_12)
    }

    pub fn takes_the_package(self) -> bool {
        matches!(self, Self::Linux6_1 | Self::Linux6_12)
    }

    pub fn archive(self, release: &'static str) -> Archive {
        Archive { release, architecture: if self.is_arm() { "arm64" } else { "amd64" } }
    }

    pub fn kernel(self, sh: &Shell) -> Result<PathBuf> {
        let own = |package| apt::unpack(sh, package).map(|()| apt::unpacked(package));
        let files = match self {
            Self::Linux5_10 => self.archive("bullseye").unpack(sh, "linux-image-cloud-amd64")?,
            Self::Linux6_1 => own("linux-image-cloud-amd64")?,
            Self::Linux6_12 => own("linux-image-6.12-cloud-amd64")?,
            Self::Arm6_1 => self.archive("bookworm").unpack(sh, "linux-image-cloud-arm64")?,
            Self::Arm6_12 => self.archive("trixie").unpack(sh, "linux-image-cloud-arm64")?,
        };
        let is_image = |file: &PathBuf| file.to_string_lossy().contains("/boot/vmlinuz-");
        let image = sh.read_dir(files.join("boot"))?.into_iter().find(is_image);
        image.with_context(|| format!("{} holds no kernel", files.display()))
    }

    /// The lines of shell that test it, with the functions of `init.sh`.
    pub fn steps(self, filters: &[String]) -> String {
        if self == Self::Linux5_10 {
            return format!("run guest {REFUSAL}");
        }
        let chosen = filters.join(" ");
        let live = if filters.is_empty() { LIVE_TESTS.join(" ") } else { chosen.clone() };
        let package = if self.takes_the_package() { format!("run debian {chosen}") } else { String::new() };
        format!("show_probes\nrun guest --skip {REFUSAL} {chosen}\nrun live {live}\n{package}")
    }
}
