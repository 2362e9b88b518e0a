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
    // With this one blocked, a file at `ulimit -f` gives an error, as a full disk does.
    (signals | Signal::SIGXFSZ).thread_block()?;
    SignalFd::with_flags(&signals, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)
}

/// Those that end a command with its summary. `nohup` keeps its meaning.
pub fn endings() -> SigSet {
    let hangup = (!is_ignored(Signal::SIGHUP)).then_some(Signal::SIGHUP);
    [Signal::SIGINT, Signal::SIGTERM].into_iter().chain(hangup).collect()
}

#[expect(unsafe_code, reason = "nix cannot read a disposition without setting one")]
fn is_ignored(signal: Signal) -> bool {
    let mut action = MaybeUninit::uninit();
    // SAFETY: with no new action, the call only fills in the old one, which is read only if it did.
    unsafe {
        libc::sigaction(signal as i32, std::ptr::null(), action.as_mut_ptr()) == 0
            && action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
