//! correlator as a user who is not root.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::{Program, binary};

/// Holds a copy of the binary, since the checkout may be closed to other users.
pub struct Unprivileged(TempDir);

/// Run by the user that correlator becomes.
pub fn as_observer(program: Program) -> Program {
    Program::new("setpriv").args("--reuid 65529 --regid 65529 --clear-groups").followed_by(program)
}

impl Unprivileged {
    pub fn install() -> Self {
        let directory = TempDir::new().unwrap();
        fs::set_permissions(&directory, Permissions::from_mode(0o755)).unwrap();
        // A descriptor that this process opened for writing could leak into a fork, and make the file busy.
        Program::new("install").arg(binary()).arg(directory.path().join("correlator")).run().has_code(0);
        Self(directory)
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join("correlator")
    }

    /// Run by `nobody`, with only these capabilities, such as `CAP_BPF`.
    pub fn correlator(&self, capabilities: &[&str], arguments: &str) -> Program {
        let granted: String =
            capabilities.iter().map(|name| name.replace("CAP_", ",+").to_lowercase()).collect();
        Program::new("setpriv")
            .args("--reuid 65534 --regid 65534 --clear-groups")
            .args(&format!("--inh-caps=-all{granted} --ambient-caps=-all{granted}"))
            .arg(self.path())
            .args(arguments)
    }
}

/// Which capabilities it takes to read TLS depends on this.
pub fn kernel_version() -> (u32, u32) {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse().unwrap());
    (numbers.next().unwrap(), numbers.next().unwrap())
}
