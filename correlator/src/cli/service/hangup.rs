//! What SIGHUP means. On a terminal it says that the user has gone, and anywhere else it asks for a reload.

use std::{
    io::{self, IsTerminal},
    time::{Duration, Instant},
};

use nix::sys::signal::Signal;

use crate::cli::signals;

/// A terminal is gone before its hangup comes. So a process counts as having outlived its terminal only after so
/// many looks, which are counted and not timed, since the process may have been stopped meanwhile.
const LOOKS: u8 = 5;
const PAUSE: Duration = Duration::from_secs(1);

pub struct Hangups {
    looks_left: u8,
    next_look: Instant,
}

impl Hangups {
    /// Under `nohup`, a hangup never ends it.
    pub fn new() -> Self {
        let is_attended = has_terminal() && !signals::is_ignored(Signal::SIGHUP);
        Self { looks_left: if is_attended { LOOKS } else { 0 }, next_look: Instant::now() + PAUSE }
    }

    pub fn look_for_terminal(&mut self) {
        if self.are_endings() && self.next_look <= Instant::now() {
            self.next_look = Instant::now() + PAUSE;
            self.looks_left -= u8::from(!has_terminal());
        }
    }

    pub fn are_endings(&self) -> bool {
        self.looks_left > 0
    }
}

/// The controlling terminal, which a process has even if all its streams are redirected.
fn has_terminal() -> bool {
    let status = procfs::process::Process::myself().and_then(|myself| myself.stat());
    status.map_or_else(|_| io::stderr().is_terminal(), |status| status.tty_nr != 0)
}
