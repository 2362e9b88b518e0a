//! Signals, which the main loops read as they do their other input.

use std::mem::MaybeUninit;

use nix::{
    libc,
    sys::{
        signal::{SigSet, Signal},
        signalfd::{SfdFlags, SignalFd},
    },
};

/// Call it before any thread starts, since each inherits the mask.
pub fn receive(signals: SigSet) -> nix::Result<SignalFd> {
    survive_size_limit()?;
    signals.thread_block()?;
    SignalFd::with_flags(&signals, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)
}

/// Makes a file at `ulimit -f` give an error, as a full disk does.
pub fn survive_size_limit() -> nix::Result<()> {
    SigSet::from(Signal::SIGXFSZ).thread_block()
}

#[expect(unsafe_code, reason = "nix cannot read a disposition without setting one")]
pub fn is_ignored(signal: Signal) -> bool {
    let mut action = MaybeUninit::uninit();
    // SAFETY: with no new action, the call only fills in the old one, which is read only if it did.
    unsafe {
        libc::sigaction(signal as i32, std::ptr::null(), action.as_mut_ptr()) == 0
            && action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
