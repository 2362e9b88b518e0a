//! How the process that parses the wire gives up root and its capabilities, for good.
//!
//! Capabilities belong to each thread, and only a change of user reaches them all. So a process that cannot change
//! its user sheds them before it starts a thread. Root keeps them until its files are open and its command runs.

use anyhow::{Context, Result};
use nix::{
    sys::prctl,
    unistd::{Gid, Uid, setgroups, setresgid, setresuid},
};
use rustix::thread::{CapabilitySet as Set, CapabilitySets, capabilities, set_capabilities};

/// Debian and systemd give this id to no account. Other services run as `nobody`, and could be read by its peers.
const UNUSED_ID: u32 = 65529;

pub struct Demotion {
    kept: Set,
}

impl Demotion {
    /// Call it before any thread starts. `can_use_maps` is tried with no capability. Before Linux 5.19 that fails
    /// where unprivileged eBPF is off. `CAP_BPF` is then kept, which alone can load no probe.
    pub fn begin(starts_command: bool, can_use_maps: impl FnOnce() -> bool) -> Result<Self> {
        // A command would inherit it, and could then not use `sudo`.
        if !starts_command {
            prctl::set_no_new_privs()?;
        }
        let held = capabilities(None)?;
        set_capabilities(None, CapabilitySets { effective: Set::empty(), ..held })?;
        let kept = if can_use_maps() { Set::empty() } else { held.permitted & (Set::BPF | Set::SYS_ADMIN) };
        let demotion = Self { kept: if kept.contains(Set::BPF) { Set::BPF } else { kept } };
        if Uid::effective().is_root() && held.effective.contains(Set::SETUID | Set::SETGID) {
            set_capabilities(None, held)?;
        } else {
            demotion.shed()?;
        }
        Ok(demotion)
    }

    /// Gives a warning if this process must stay root.
    pub fn complete(&self) -> Result<Option<String>> {
        let refusal = if Uid::effective().is_root() { leave_root().err() } else { None };
        self.shed()?;
        prctl::set_no_new_privs()?;
        // Other processes of the same user must not read the payloads in this one.
        prctl::set_dumpable(false)?;
        Ok(refusal.map(|cause| {
            format!("cannot give up root ({cause}); grant CAP_SETUID and CAP_SETGID, or run as another user")
        }))
    }

    fn shed(&self) -> Result<()> {
        let sets = CapabilitySets { effective: self.kept, permitted: self.kept, inheritable: Set::empty() };
        set_capabilities(None, sets).context("cannot give up the capabilities")
    }
}

fn leave_root() -> nix::Result<()> {
    let (user, group) = (Uid::from_raw(UNUSED_ID), Gid::from_raw(UNUSED_ID));
    // For this thread alone, which then sheds what it does not need.
    prctl::set_keepcaps(true)?;
    setgroups(&[])?;
    setresgid(group, group, group)?;
    setresuid(user, user, user)
}
