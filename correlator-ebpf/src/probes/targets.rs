//! Which processes are observed.

use aya_ebpf::{macros::map, maps::HashMap};
use correlator_ebpf::{MAX_PROCESSES, cause, role};

use crate::{cgroups, ring};

/// The [`role`] of every process that is, or was, a target.
#[map]
static PROCESSES: HashMap<u32, u32> = HashMap::with_max_entries(MAX_PROCESSES, 0);

#[inline(always)]
pub fn role_of(pid: u32) -> u32 {
    // SAFETY: the value is copied at once; map memory stays readable while a probe runs.
    unsafe { PROCESSES.get(pid) }.copied().unwrap_or(0)
}

/// Whether the current process, which has this role, is a target. Membership of a cgroup is tested
/// each time, since processes move in and out.
#[inline(always)]
pub fn is_observed(role: u32) -> bool {
    role & role::TREE != 0 || (role & role::OBSERVER == 0 && cgroups::holds_current_process())
}

#[inline(always)]
pub fn remember(pid: u32, role: u32) -> bool {
    let stored = PROCESSES.insert(pid, role, 0).is_ok();
    if !stored {
        ring::miss(&pid, cause::FULL_MAP);
    }
    stored
}

/// True for only one of several threads that try at once.
#[inline(always)]
pub fn forget(pid: u32) -> bool {
    PROCESSES.get_ptr(pid).is_some() && PROCESSES.remove(pid).is_ok()
}
