//! The descriptors that we were started with, and the limit on them.

use std::{
    fs::File,
    os::fd::{FromRawFd, OwnedFd},
};

use anyhow::Result;
use nix::{
    libc,
    sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit},
    unistd::{dup2_stdin, dup2_stdout},
};

/// Each uprobe and each connection takes a descriptor, and the usual 1,024 are soon used up.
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

/// Those beyond the standard streams, which are the command's too.
#[expect(unsafe_code, reason = "a descriptor that we were started with has no owner yet")]
pub fn inherited_descriptors() -> Vec<OwnedFd> {
    let listed = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let numbers = listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    // SAFETY: all that we open ourselves, the listing too, is closed on `exec`, so no other has an owner.
    unsafe {
        let is_inherited = |&number: &i32| number > 2 && libc::fcntl(number, libc::F_GETFD) == 0;
        numbers.filter(is_inherited).map(|number| OwnedFd::from_raw_fd(number)).collect()
    }
}

/// With our copies open, the command's peers would not see it close its input or output.
pub fn release_standard_streams() -> Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    Ok(dup2_stdin(&null).and(dup2_stdout(&null))?)
}
