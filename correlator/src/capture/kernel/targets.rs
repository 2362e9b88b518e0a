//! Whom to observe.

use std::ffi::OsString;

use anyhow::Result;

use super::{selection::Selectors, trees};
use correlator_engine::wire::Pid;

/// The targets of `watch`.
#[derive(Clone, Default)]
pub struct Wanted {
    pub pids: Vec<Pid>,
    pub selectors: Selectors,
}

impl Wanted {
    pub fn is_empty(&self) -> bool {
        self.pids.is_empty() && self.selectors.is_empty()
    }

    /// Selectors wait for what does not exist yet, but a pid cannot.
    pub fn check_pids(&self) -> Result<()> {
        self.pids.iter().try_for_each(|&pid| trees::leader_of(pid).map(drop))
    }
}

#[derive(Default)]
pub struct Targets {
    pub own_children: bool,
    /// The command line that we are about to run.
    pub command: Vec<OsString>,
    pub wanted: Wanted,
    /// Reads them from the configuration again, if that is where they come from. The keeper calls it.
    pub reread: Option<Box<dyn Fn() -> Result<Wanted>>>,
}

impl Targets {
    /// Whatever correlator itself starts.
    pub fn own_children() -> Self {
        Self { own_children: true, ..Self::default() }
    }

    /// Whether a cgroup is a target, or can become one.
    pub(super) fn follows_cgroups(&self) -> bool {
        !self.wanted.selectors.is_empty() || self.reread.is_some()
    }
}
