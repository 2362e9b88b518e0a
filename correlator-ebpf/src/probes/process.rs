//! Start, exec and exit. The environment is read inside `exec`, so no process is too brief to catch,
//! and only the variables with its trace context and its service's name leave the kernel.

use aya_ebpf::{
    helpers::generated::{bpf_get_current_cgroup_id, bpf_probe_read_user, bpf_probe_read_user_str},
    macros::map,
    maps::PerCpuArray,
};
use correlator_ebpf::{CHUNK, Header, Process, cause, kind, role};

use crate::{
    kernel::{Task, current_pid, opaque, repeat},
    ring, targets,
};

/// More strings than fit in the largest environment that `execve` takes.
const MAX_VARIABLES: u32 = 1 << 20;

#[repr(C)]
struct Text {
    header: Header,
    bytes: [u8; CHUNK],
}

/// The cursor lives in map memory, where the verifier assumes nothing and so checks the loop once.
#[repr(C)]
struct Scan {
    next: u64,
    end: u64,
    inside_long_variable: u64,
    failed: u64,
    text: Text,
}

/// One slot for each hook that describes processes, since one hook can preempt another.
#[map]
static SCANS: PerCpuArray<Scan> = PerCpuArray::with_max_entries(2, 0);

#[inline(always)]
pub fn forked(child: Task) {
    if !child.is_leader() {
        return;
    }
    let (parent, pid) = (current_pid(), child.pid());
    let parent_role = targets::role_of(parent);
    let role = if parent_role & role::LAUNCHER != 0 {
        // What the launcher's child does before its `exec` is not the command's doing.
        role::TREE | role::DESCRIBED | role::COMMAND
    } else if targets::is_observed(parent_role) {
        parent_role & !(role::COMMAND | role::WHOLE)
    } else {
        // The number may still be listed for a process that exited while correlator was adding it.
        targets::forget(pid);
        return;
    };
    let sent = ring::send(&record(kind::FORK, pid, parent, child, true));
    targets::remember(pid, if sent { role } else { role & !role::DESCRIBED });
    if parent_role & role::LAUNCHER == 0 {
        ring::notify(kind::FORK, pid);
    }
}

/// `old_thread` is the number that the thread had when it called `exec`.
#[inline(always)]
pub fn executed(old_thread: u32) {
    let pid = current_pid();
    let role = targets::role_of(pid);
    if targets::is_observed(role) {
        if old_thread != Task::current().thread() {
            ring::notify(kind::NEW_LEADER, pid);
        }
        describe(kind::EXEC, pid, role | role::WHOLE);
    }
}

#[inline(always)]
pub fn exited() {
    if Task::current().is_last_thread() {
        let pid = current_pid();
        if targets::forget(pid) {
            if !ring::send(&ring::header(kind::EXIT, pid)) {
                ring::miss(&pid, cause::EXIT);
            }
            ring::notify(kind::EXIT, pid);
        }
    }
}

/// Reports the current process. If the ring is full, its next system call tries again.
#[inline(always)]
pub fn describe(kind: u16, pid: u32, role: u32) {
    let Some(scan) = SCANS.get_ptr_mut(u32::from(kind == kind::EXEC)) else { return };
    // SAFETY: this hook is the slot's only user on this CPU, and is never re-entered.
    let mut scan = unsafe { &mut *scan };
    if !targets::remember(pid, role | role::DESCRIBED) {
        return;
    }
    ring::notify(kind, pid);
    let task = Task::current();
    let (start, end) = task.arguments();
    let length = opaque(end.wrapping_sub(start)).min(CHUNK as u64);
    scan.text.header = ring::header(kind::ARGUMENTS, pid);
    // SAFETY: `length` fits the buffer, and the helper handles faults.
    let unread =
        unsafe { bpf_probe_read_user(scan.text.bytes.as_mut_ptr().cast(), length as u32, start as _) };
    let opened = ring::send_prefix(&scan.text, size_of::<Header>() as u64 + length);
    if opened {
        (scan.next, scan.end) = task.environment();
        (scan.inside_long_variable, scan.failed) = (0, unread as u64);
        scan.text.header.kind = kind::VARIABLE;
        repeat(MAX_VARIABLES, scan_variable, &mut scan);
    }
    let complete = scan.failed == 0 && scan.next >= scan.end;
    if !(opened && ring::send(&record(kind, pid, task.parent().pid(), task, complete))) {
        targets::remember(pid, role & !role::DESCRIBED);
    }
}

extern "C" fn scan_variable(_: u64, scan: &mut &mut Scan) -> i64 {
    if scan.next >= scan.end {
        return 1;
    }
    let bytes = &mut scan.text.bytes;
    // SAFETY: the size is the buffer's, and the helper handles faults.
    let copied = unsafe { bpf_probe_read_user_str(bytes.as_mut_ptr().cast(), CHUNK as u32, scan.next as _) };
    let length = opaque((copied as u64).wrapping_sub(1));
    if length >= CHUNK as u64 {
        scan.failed = 1;
        return 1;
    }
    let is_context = is_trace_variable(bytes, length);
    let wanted = scan.inside_long_variable == 0 && (is_context || is_service_variable(bytes, length));
    let filled = length == CHUNK as u64 - 1;
    scan.inside_long_variable = u64::from(filled);
    scan.next += length + u64::from(!filled);
    if wanted && (filled || !ring::send_prefix(&scan.text, size_of::<Header>() as u64 + length)) && is_context
    {
        scan.failed = 1;
    }
    0
}

#[inline(always)]
fn is_trace_variable(bytes: &[u8; CHUNK], length: u64) -> bool {
    // SAFETY: the buffer is longer than two words, and follows a header that keeps it aligned.
    let [first, second] = unsafe { bytes.as_ptr().cast::<[u64; 2]>().read() };
    let word = u64::from_le_bytes;
    (length >= 12 && first == word(*b"TRACEPAR") && second & 0xffff_ffff == word(*b"ENT=\0\0\0\0"))
        || (length >= 11 && first == word(*b"TRACESTA") && second & 0xff_ffff == word(*b"TE=\0\0\0\0\0"))
}

#[inline(always)]
fn is_service_variable(bytes: &[u8; CHUNK], length: u64) -> bool {
    // SAFETY: as above, for four words.
    let [first, second, third, fourth] = unsafe { bytes.as_ptr().cast::<[u64; 4]>().read() };
    let word = u64::from_le_bytes;
    let is_name = first == word(*b"OTEL_SER")
        && second == word(*b"VICE_NAM")
        && third & 0xffff == word(*b"E=\0\0\0\0\0\0");
    let is_resource = first == word(*b"OTEL_RES")
        && second == word(*b"OURCE_AT")
        && third == word(*b"TRIBUTES")
        && fourth as u8 == b'=';
    (length >= 18 && is_name) || (length >= 25 && is_resource)
}

#[inline(always)]
fn record(kind: u16, pid: u32, parent: u32, task: Task, complete: bool) -> Process {
    // SAFETY: the helper has no preconditions.
    let cgroup = unsafe { bpf_get_current_cgroup_id() };
    Process { header: ring::header(kind, pid), parent, complete: complete.into(), cgroup, name: task.name() }
}
