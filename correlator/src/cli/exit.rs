//! The exit codes that are correlator's own, and an error that carries one.

use std::{os::unix::process::ExitStatusExt, process::ExitStatus};

pub const USAGE: u8 = 2;
pub const FINDINGS: u8 = 3;
pub const PROVES_NOTHING: u8 = 4;
pub const FAILED: u8 = 125;
pub const CANNOT_RUN: u8 = 126;
pub const NOT_FOUND: u8 = 127;

/// That of a child, as a shell gives it.
pub fn of(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).map_or(FAILED, |code| code as u8)
}

pub struct Failure {
    pub code: u8,
    pub error: anyhow::Error,
}

impl Failure {
    pub fn usage(error: anyhow::Error) -> Self {
        Self { code: USAGE, error }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { code: FAILED, error: error.into() }
    }
}
