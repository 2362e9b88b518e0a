//! Reports closed descriptors. A close is seen too late to tell a file from a stream, so the probes
//! remember which numbers have carried no stream since their last close.

use aya_ebpf::{macros::map, maps::Array};
use correlator_ebpf::Descriptors;

use crate::ring;

const SLOTS: u32 = 16_384;

/// Each is a pid and a descriptor. One that is displaced costs only a needless record.
#[map]
static UNUSED: Array<u64> = Array::with_max_entries(SLOTS, 0);

/// `kind` is `CLOSE` or `REPLACE`.
#[inline(always)]
pub fn closed(kind: u16, pid: u32, first: u32, last: u32) {
    let Some((slot, key)) = slot(pid, first) else { return };
    if first == last && *slot == key {
        return;
    }
    *slot = key;
    if !ring::send(&Descriptors { header: ring::header(kind, pid), first, last }) {
        *slot = 0;
    }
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
