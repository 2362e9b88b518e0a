//! Descriptors that close. A system call is seen as it returns, and by then another thread may have closed its
//! descriptor, or opened another under the same number.
//!
//! A close is also seen too late to tell a file from a stream, so the probes remember which numbers have carried
//! no stream since their last close.

use aya_ebpf::{macros::map, maps::Array};
use correlator_ebpf::{CLOSED_MEANWHILE, Descriptors};

use crate::{copy::Copier, kernel::Task, members::Scratch, ring, stream};

const SLOTS: u32 = 16_384;

/// Each is a pid and a descriptor. One that is displaced costs only a needless record.
#[map]
static UNUSED: Array<u64> = Array::with_max_entries(SLOTS, 0);

/// `kind` is `CLOSE` or `REPLACE`.
#[inline(never)]
pub fn closed(kind: u16, pid: u32, first: u32, last: u32, scratch: &mut Scratch) {
    let Some((slot, key)) = slot(pid, first) else { return };
    if first == last && *slot == key {
        return;
    }
    // Marked before the look, so that a thread which opens the number after it clears the mark.
    *slot = key;
    let reopened = stream::identify(Task::current().file(first), scratch).map_or(0, |(id, _)| id);
    if !ring::send(&Descriptors { header: ring::header(kind, pid), first, last, reopened }) || reopened != 0 {
        *slot = 0;
    }
}

/// The `struct file` that a prepared transfer went through, or zero.
///
/// If its descriptor was closed meanwhile, the system call held the last reference. The kernel then frees the file on
/// the way back to user space, by deferred work that is part of the file. Other such work has no stream around it.
#[inline(always)]
pub fn file_of(copier: &mut Copier) -> u64 {
    let (task, descriptor) = (Task::current(), &mut copier.record.transfer.descriptor);
    let work = task.deferred_work();
    if work != 0 && stream::identify(work - at!(file_release), &mut copier.scratch).is_some() {
        *descriptor = CLOSED_MEANWHILE;
        return work - at!(file_release);
    }
    task.file(*descriptor)
}

/// Called after the transfer's records, so that a close in another thread cannot hide them.
#[inline(always)]
pub fn used(pid: u32, descriptor: u32) {
    if let Some((slot, key)) = slot(pid, descriptor)
        && *slot == key
    {
        *slot = 0;
    }
}

#[inline(always)]
fn slot(pid: u32, descriptor: u32) -> Option<(&'static mut u64, u64)> {
    let slot = UNUSED.get_ptr_mut(pid.wrapping_mul(61).wrapping_add(descriptor) % SLOTS)?;
    // SAFETY: it is one word of a map value.
    Some((unsafe { &mut *slot }, u64::from(pid) << 32 | u64::from(descriptor)))
}
