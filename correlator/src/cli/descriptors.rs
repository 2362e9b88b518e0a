//! The limit on open descriptors. Each uprobe and each connection takes one, and the usual 1,024 is soon reached.

use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};

#[derive(Clone, Copy)]
pub struct Limit {
    soft: u64,
    hard: u64,
}

impl Limit {
    /// Raises it as far as it goes, and gives what it was.
    pub fn raise() -> nix::Result<Self> {
        let (soft, hard) = getrlimit(RLIMIT_NOFILE)?;
        // The kernel's own ceiling may have been lowered below it since.
        let _ = setrlimit(RLIMIT_NOFILE, hard, hard);
        Ok(Self { soft, hard })
    }

    /// Makes system calls only, so it may run between `fork` and `exec`.
    pub fn restore(self) -> nix::Result<()> {
        if getrlimit(RLIMIT_NOFILE)?.0 == self.soft {
            Ok(())
        } else {
            setrlimit(RLIMIT_NOFILE, self.soft, self.hard)
        }
    }
}
