//! The way out of the kernel: the ring, and counters for what did not fit.

use core::ptr;

use aya_ebpf::{
    bindings::{BPF_NOEXIST, BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP},
    helpers::generated::bpf_ringbuf_output,
    macros::map,
    maps::{Array, HashMap, RingBuf},
};
use correlator_ebpf::{Header, MAX_MISSES, Missed, Notice, cause, counter};

use crate::kernel::{fetch_add, now, zeroed};

/// Sized by the loader.
#[map]
static RING: RingBuf = RingBuf::with_byte_size(0, 0);

/// Unlike the main ring, it wakes its reader at once: a new program's first request is on its way.
#[map]
static NOTICES: RingBuf = RingBuf::with_byte_size(1 << 18, 0);

#[map]
static COUNTERS: Array<counter::All> = Array::with_max_entries(1, 0);

/// By pid, so that a loss blinds one process and not the host. correlator empties it.
#[map]
static MISSES: HashMap<u32, Missed> = HashMap::with_max_entries(MAX_MISSES, 0);

static NOTHING_MISSED: Missed = zeroed();

#[inline(always)]
pub fn header(kind: u16, pid: u32) -> Header {
    Header { kind, flow: 0, pid, time: now() }
}

/// Returns the count before this one.
#[inline(always)]
pub fn count(counter: u32) -> u64 {
    COUNTERS.get_ptr_mut(0).map_or(0, |all| fetch_add(all.cast::<u64>().wrapping_add(counter as usize), 1))
}

/// Notes that something of a process was missed, for one of the [`cause`]s.
#[inline(always)]
pub fn miss(pid: &u32, cause: u64) {
    let _ = MISSES.insert(pid, &NOTHING_MISSED, BPF_NOEXIST.into());
    let Some(missed) = MISSES.get_ptr_mut(pid) else {
        count(counter::UNOWNED_MISSES);
        return;
    };
    // SAFETY: map memory stays valid while a probe runs. Of two CPUs at once, one leaves its cause and its time.
    let missed = unsafe { &mut *missed };
    missed.last = now();
    if missed.first == 0 {
        missed.first = missed.last;
    }
    missed.causes |= cause;
    count(counter::MISSES);
}

/// If this one is lost, the process gets no uprobe, and its TLS is reported as unreadable.
#[inline(always)]
pub fn notify(kind: u16, pid: u32) {
    let _ = NOTICES.output::<Notice>(Notice { kind: kind.into(), pid }, 0);
}

/// Sends a record about a process or a descriptor. It begins with a [`Header`].
#[inline(always)]
pub fn send<T>(record: &T) -> bool {
    send_prefix(record, size_of::<T>() as u64)
}

#[inline(always)]
pub fn send_prefix<T>(record: &T, length: u64) -> bool {
    let sent = output(record, length, fill_level());
    if !sent {
        // SAFETY: every record begins with its header.
        miss(unsafe { &(*ptr::from_ref(record).cast::<Header>()).pid }, cause::FULL_RING);
    }
    sent
}

/// Sends a record of stream bytes, unless the ring is nearly full.
#[inline(always)]
pub fn send_payload<T>(record: &T, length: u64) -> bool {
    let level = fill_level();
    level < u64::from(setting!(payload_limit)) && output(record, length, level)
}

/// Like [`send_payload`], for a record that `fill` writes in the ring, if it can.
#[inline(always)]
pub fn send_in_place<T: 'static>(fill: impl FnOnce(*mut T) -> bool) -> bool {
    let level = fill_level();
    if level >= u64::from(setting!(payload_limit)) {
        return false;
    }
    let Some(mut record) = RING.reserve::<T>(0) else { return false };
    let flags = wakeup(size_of::<T>() as u64, level);
    if fill(record.as_mut_ptr()) {
        record.submit(flags);
        return true;
    }
    record.discard(flags);
    false
}

#[inline(always)]
fn fill_level() -> u64 {
    RING.query(BPF_RB_AVAIL_DATA.into())
}

#[inline(always)]
fn output<T>(record: &T, length: u64, level: u64) -> bool {
    let (ring, data) = (ptr::from_ref(&RING).cast_mut().cast(), ptr::from_ref(record).cast_mut().cast());
    // SAFETY: the verifier proves that `length` stays inside the record.
    unsafe { bpf_ringbuf_output(ring, data, length, wakeup(length, level)) == 0 }
}

/// A wake-up costs the agent more than the copy, so the reader comes by its own timer, and is
/// woken only as the ring fills.
#[inline(always)]
fn wakeup(length: u64, level: u64) -> u64 {
    // The ring's own header, and its padding.
    const OVERHEAD: u64 = 16;
    let shift = setting!(wake_shift);
    let crossed = level >> shift != (level + length + OVERHEAD) >> shift;
    if crossed { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP }.into()
}
