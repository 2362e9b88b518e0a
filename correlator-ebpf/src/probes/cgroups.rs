//! The watched cgroups. One that a selector names is taken up here as it is made, before any process can join it,
//! since correlator itself would be too late for the first request.

use core::ptr;

use aya_ebpf::{
    bindings::{BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP},
    helpers::generated::{bpf_get_current_cgroup_id, bpf_probe_read_kernel_str, bpf_ringbuf_output},
    macros::map,
    maps::{Array, HashMap, PerCpuArray, RingBuf},
};
use correlator_ebpf::selection::{
    CgroupNotice, Keys, MAX_PATH, MAX_PATTERNS, MAX_ROOTS, MAX_STEPS, Matching, Pattern,
};

use crate::kernel::{fetch_add, opaque, read, repeat, store, volatile};

/// The id of every watched cgroup, sub-groups too, so that a process outside them pays one lookup. The loader sizes
/// this and the next two.
#[map]
static WATCHED: HashMap<u64, u8> = HashMap::with_max_entries(1, 0);

/// The [`Keys`] of what is named in full.
#[map]
static CGROUP_KEYS: HashMap<u64, u8> = HashMap::with_max_entries(1, 0);

#[map]
static CGROUP_PATTERNS: HashMap<u32, Pattern> = HashMap::with_max_entries(1, 0);

/// The ids of the cgroups that correlator has mounted. In a container, that may be only a part of the hierarchy.
#[map]
static CGROUP_ROOTS: HashMap<u64, u8> = HashMap::with_max_entries(MAX_ROOTS, 0);

#[map]
static CGROUP_NOTICES: RingBuf = RingBuf::with_byte_size(1 << 18, 0);

/// How many notices could not be given. correlator then lists the hierarchy again.
#[map]
static LOST_NOTICES: Array<u64> = Array::with_max_entries(1, 0);

#[repr(C)]
struct Made {
    notice: CgroupNotice,
    path: [u8; MAX_PATH],
}

/// It lives in map memory, where the verifier assumes nothing and so checks each loop once.
#[repr(C)]
struct Search {
    made: Made,
    length: u64,
    ancestor: u64,
    keys: Keys,
    slot: u64,
    matching: Matching,
    is_selected: u64,
}

#[map]
static SEARCHES: PerCpuArray<Search> = PerCpuArray::with_max_entries(1, 0);

#[inline(always)]
pub fn holds_current_process() -> bool {
    // SAFETY: the helper has no preconditions.
    setting!(follows_cgroups) != 0 && WATCHED.get_ptr(unsafe { bpf_get_current_cgroup_id() }).is_some()
}

#[inline(always)]
pub fn made(cgroup: u64, path: u64) -> Option<()> {
    let id = id_in_v2(cgroup)?;
    // SAFETY: only this hook uses it, and the kernel runs that for one cgroup at a time.
    let mut search = unsafe { &mut *SEARCHES.get_ptr_mut(0)? };
    let text = search.made.path.as_mut_ptr().cast();
    // SAFETY: the size is the buffer's, and the helper handles faults.
    let length =
        unsafe { bpf_probe_read_kernel_str(text, MAX_PATH as u32, path as _) as u64 }.wrapping_sub(1);
    search.made.notice = CgroupNotice { id, root: 0, start: 0 };
    (search.length, search.ancestor, search.is_selected) = (length, cgroup, 0);
    if WATCHED.get_ptr(id_of(read(cgroup + at!(cgroup_parent)))).is_some() {
        search.is_selected = 1;
    }
    // A path that fills the buffer may have been cut short.
    if length >= MAX_PATH as u64 - 1 {
        watch_if_selected(search);
        return note_loss();
    }
    repeat(MAX_PATH as u32, climb, &mut search);
    if volatile(&search.made.notice.root) == 0 {
        return None;
    }
    search.keys.begin(search.made.notice.root);
    repeat(MAX_PATH as u32, read_path, &mut search);
    let Keys { path, unit, pod, .. } = &search.keys;
    let has = |key: &u64| CGROUP_KEYS.get_ptr(key).is_some();
    if has(path) || has(unit) || has(pod) {
        search.is_selected = 1;
    }
    repeat(MAX_PATTERNS, try_pattern, &mut search);
    watch_if_selected(search);
    notify(
        &search.made,
        size_of::<CgroupNotice>() as u64 + opaque(search.length) % MAX_PATH as u64,
        BPF_RB_FORCE_WAKEUP,
    )
}

/// It can wait until correlator is awake anyway.
#[inline(always)]
pub fn removed(cgroup: u64) -> Option<()> {
    notify(
        &CgroupNotice { id: id_in_v2(cgroup)?, root: 0, start: 0 },
        size_of::<CgroupNotice>() as u64,
        BPF_RB_NO_WAKEUP,
    )
}

/// If the map is full, correlator finds that too when it takes the notice, and says so.
#[inline(always)]
fn watch_if_selected(search: &Search) {
    if volatile(&search.is_selected) != 0 {
        let _ = WATCHED.insert(&search.made.notice.id, &1, 0);
    }
}

/// Goes back along the path and up the hierarchy together, as far as a root.
extern "C" fn climb(steps: u64, search: &mut &mut Search) -> i64 {
    if steps >= search.length {
        return 1;
    }
    let at = search.length - steps - 1;
    if search.made.path[opaque(at) as usize % MAX_PATH] != b'/' {
        return 0;
    }
    search.ancestor = read(search.ancestor + at!(cgroup_parent));
    let id = id_of(search.ancestor);
    if CGROUP_ROOTS.get_ptr(id).is_none() {
        return 0;
    }
    (search.made.notice.root, search.made.notice.start) = (id, at);
    1
}

extern "C" fn read_path(index: u64, search: &mut &mut Search) -> i64 {
    let byte = search.made.path[opaque(search.made.notice.start + index) as usize % MAX_PATH];
    if byte != 0 {
        search.keys.push(byte);
    }
    (byte == 0).into()
}

extern "C" fn try_pattern(slot: u64, search: &mut &mut Search) -> i64 {
    if search.is_selected != 0 {
        return 1;
    }
    // SAFETY: map memory stays readable while a probe runs.
    let Some(pattern) = (unsafe { CGROUP_PATTERNS.get(slot as u32) }) else { return 0 };
    let start = match pattern.root {
        0 if search.keys.unit != 0 => search.keys.unit_start,
        root if root == search.made.notice.root => 0,
        _ => return 0,
    };
    search.matching.begin(search.made.notice.start + start);
    store(&mut search.slot, slot);
    repeat(MAX_STEPS, match_pattern, search);
    0
}

extern "C" fn match_pattern(_: u64, search: &mut &mut Search) -> i64 {
    // SAFETY: as above.
    let Some(pattern) = (unsafe { CGROUP_PATTERNS.get(search.slot as u32) }) else { return 1 };
    let Some(matches) = search.matching.step(&pattern.text, &search.made.path) else { return 0 };
    search.is_selected = matches.into();
    1
}

/// The hierarchies of cgroup v1 have other numbers.
#[inline(always)]
fn id_in_v2(cgroup: u64) -> Option<u64> {
    (read::<u32>(read::<u64>(cgroup + at!(cgroup_root)) + at!(root_hierarchy)) == 0).then(|| id_of(cgroup))
}

#[inline(always)]
fn id_of(cgroup: u64) -> u64 {
    read(read::<u64>(cgroup + at!(cgroup_node)) + at!(node_id))
}

#[inline(always)]
fn notify<T>(notice: &T, length: u64, wakeup: u32) -> Option<()> {
    let ring = ptr::from_ref(&CGROUP_NOTICES).cast_mut().cast();
    // SAFETY: the verifier proves that `length` stays inside the notice.
    let status =
        unsafe { bpf_ringbuf_output(ring, ptr::from_ref(notice).cast_mut().cast(), length, wakeup.into()) };
    if status == 0 { None } else { note_loss() }
}

#[inline(always)]
fn note_loss() -> Option<()> {
    fetch_add(LOST_NOTICES.get_ptr_mut(0)?, 1);
    None
}
