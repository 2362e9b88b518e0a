//! The watched cgroups. One that is made anew under the same path is taken up here, before any process
//! can join it, since correlator itself would be too late for the first request.

use aya_ebpf::{
    helpers::generated::{
        bpf_get_current_ancestor_cgroup_id, bpf_probe_read_kernel, bpf_probe_read_kernel_str,
    },
    macros::map,
    maps::{Array, CgroupArray, HashMap, PerCpuArray},
};
use correlator_ebpf::{MAX_CGROUP_PATH, MAX_CGROUPS, Remade};

use crate::kernel::{read, repeat};

/// From the root of the hierarchy, padded with zeros.
type Path = [u8; MAX_CGROUP_PATH];

#[map]
static CGROUPS: CgroupArray = CgroupArray::with_max_entries(MAX_CGROUPS, 0);

/// Written by correlator: the index of each watched path.
#[map]
static CGROUP_PATHS: HashMap<Path, u32> = HashMap::with_max_entries(MAX_CGROUPS, 0);

#[map]
static REMADE: Array<Remade> = Array::with_max_entries(MAX_CGROUPS, 0);

#[map]
static PATH_DRAFTS: PerCpuArray<Path> = PerCpuArray::with_max_entries(1, 0);

#[inline(always)]
pub fn holds_current_process() -> bool {
    let cgroups = setting!(cgroups);
    let mut inside = 0;
    if cgroups != 0 {
        repeat(cgroups, test_cgroup, &mut inside);
    }
    inside != 0
}

extern "C" fn test_cgroup(index: u64, inside: &mut u64) -> i64 {
    let is_in = |group: &Remade| {
        // SAFETY: the helper gives zero for a level that the process is not below.
        group.id != 0 && group.id == unsafe { bpf_get_current_ancestor_cgroup_id(group.level as i32) }
    };
    if CGROUPS.current_task_under_cgroup(index as u32) == Ok(true)
        || REMADE.get(index as u32).is_some_and(is_in)
    {
        *inside = 1;
        return 1;
    }
    0
}

#[inline(always)]
pub fn made(cgroup: u64, path: u64) -> Option<()> {
    // The hierarchies of cgroup v1 have other numbers.
    if read::<u32>(read::<u64>(cgroup + at!(cgroup_root)) + at!(root_hierarchy)) != 0 {
        return None;
    }
    let draft = PATH_DRAFTS.get_ptr_mut(0)?;
    // SAFETY: only this hook uses the draft, and the sizes are its own. A read that fails clears it.
    let index = unsafe {
        bpf_probe_read_kernel(draft.cast(), MAX_CGROUP_PATH as u32, core::ptr::null());
        bpf_probe_read_kernel_str(draft.cast(), MAX_CGROUP_PATH as u32, path as _);
        *CGROUP_PATHS.get(&*draft)?
    };
    let id = read(read::<u64>(cgroup + at!(cgroup_node)) + at!(node_id));
    let level = read::<u32>(cgroup + at!(cgroup_level)).into();
    // SAFETY: no process is in the new group yet, so a reader that sees half of this misses nothing.
    unsafe { *REMADE.get_ptr_mut(index)? = Remade { id, level } };
    None
}
