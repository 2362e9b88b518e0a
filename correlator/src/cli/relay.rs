//! Passes our signals on to the command, except those that it was sent as well.
//!
//! A terminal, `timeout`, `killpg` and systemd all signal both of us, and a second SIGINT would abort the
//! command's clean-up.

use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::{Signal, Signal::*};

use crate::capture::Capture;
use correlator_engine::wire::Pid;

pub const PASSED_ON: [Signal; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
/// A sender that signals processes one by one reaches both of us within this long.
const TOGETHER: Duration = Duration::from_millis(50);

pub struct Relay {
    command: Pid,
    /// Each signal once, as the kernel keeps them, with when it came.
    waiting: Vec<(Signal, Instant)>,
}

impl Relay {
    pub fn to(command: Pid) -> Self {
        Self { command, waiting: Vec::new() }
    }

    pub fn receive(&mut self, signal: Signal) {
        if PASSED_ON.contains(&signal) && self.waiting.iter().all(|&(known, _)| known != signal) {
            self.waiting.push((signal, Instant::now()));
        }
    }

    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Call it only while the command has not been reaped.
    pub fn pass_on(&mut self, capture: &Capture) -> Result<()> {
        for (signal, _) in self.waiting.extract_if(.., |(_, came)| came.elapsed() >= TOGETHER) {
            if !capture.command_was_sent(signal, TOGETHER)? {
                capture.signal_command(self.command, signal)?;
            }
        }
        Ok(())
    }
}
