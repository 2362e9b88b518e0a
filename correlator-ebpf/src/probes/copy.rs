//! Numbering a transfer's bytes and copying them to the ring. What does not fit is numbered all the
//! same, so a loss is an exact gap in one stream.

use aya_ebpf::{
    helpers::generated,
    macros::map,
    maps::{Array, HashMap, PerCpuArray},
};
use correlator_ebpf::{
    CHUNK, Half, Header, MAX_LOSSES, MUTED, SKIP_SLOTS, Skip, Tie, Transfer, cause, counter, kind,
};

use crate::{
    kernel::{Task, copy_words, fetch_add, now, opaque, read_user, repeat, store, volatile},
    members::Scratch,
    ring,
    source::Source,
    stream::Stream,
};

/// Enough for `IOV_MAX` segments and the 2 GiB that one system call can move.
const MAX_STEPS: u32 = 1 << 18;

/// A uprobe can be preempted by another, so each CPU has several copiers for them.
const UPROBE_COPIERS: u32 = 4;

/// The cursor lives in map memory, where the verifier assumes nothing and so checks the loop once.
#[repr(C)]
pub struct Copier {
    claims: u64,
    pub source: Source,
    to_skip: u64,
    pub to_copy: u64,
    gathered: u64,
    /// The offsets at which the transfer begins and ends.
    start: u64,
    end: u64,
    /// Where it leaves its end of a pipe.
    pub mark: u64,
    pub scratch: Scratch,
    /// Made here, since the stack has no room for it.
    pub tie: Tie,
    pub record: Record,
}

#[repr(C)]
pub struct Record {
    pub transfer: Transfer,
    /// The verifier bounds a position and a length separately, so it must see room for both.
    bytes: [u8; 2 * CHUNK],
}

/// The one size of record that is made in the ring itself, since the verifier must know the size.
#[repr(C)]
struct FullRecord {
    transfer: Transfer,
    bytes: [u8; CHUNK],
}

#[map]
static COPIERS: PerCpuArray<Copier> = PerCpuArray::with_max_entries(1 + UPROBE_COPIERS, 0);

/// Written by correlator, for bytes that it has no use for.
#[map]
static SKIPS: Array<Skip> = Array::with_max_entries(SKIP_SLOTS, 0);

/// How far each half had come when it last lost bytes. Without it, a loss at the end of a stream
/// would show nowhere.
#[map]
static LOSSES: HashMap<Half, Transfer> = HashMap::with_max_entries(MAX_LOSSES, 0);

impl Copier {
    #[inline(always)]
    pub fn of_this_cpu() -> Option<&'static mut Self> {
        // SAFETY: only `sys_exit` uses the first copier, and the kernel never re-enters a probe on one CPU.
        COPIERS.get_ptr_mut(0).map(|copier| unsafe { &mut *copier })
    }

    /// One that no other uprobe holds, until [`Self::release`].
    #[inline(always)]
    pub fn claim(pid: u32) -> Option<&'static mut Self> {
        for slot in 1..=UPROBE_COPIERS {
            let copier = COPIERS.get_ptr_mut(slot)?;
            // SAFETY: a probe stays on its CPU, and only the one that counts the first claim uses the rest.
            unsafe {
                if fetch_add(&raw mut (*copier).claims, 1) == 0 {
                    return Some(&mut *copier);
                }
            }
        }
        ring::miss(&pid, cause::NO_COPIER);
        None
    }

    #[inline(always)]
    pub fn release(&mut self) {
        store(&mut self.claims, 0);
    }

    /// Notes that `length` bytes moved through a descriptor, or with zero, that the flow has ended.
    #[inline(always)]
    pub fn prepare(&mut self, pid: u32, flow: u16, descriptor: u64, length: u64, source: Source) {
        self.record.transfer.header = Header { kind: kind::DATA, flow, pid, time: 0 };
        self.record.transfer.descriptor = descriptor as u32;
        self.source.set(source);
        self.to_copy = length;
    }

    /// Gives what was prepared its place in a stream, where it is in flight until [`Self::finish`]. Other CPUs
    /// share the counts, and change them atomically.
    #[inline(always)]
    pub fn number(&mut self, id: u64, stream: &mut Stream) {
        let transfer = &mut self.record.transfer;
        let counts = &mut stream.counts[usize::from(transfer.header.flow & 1)];
        // Read first, so that it counts no transfer which is numbered after this one.
        let finished = volatile(&counts.finished);
        transfer.offset = fetch_add(&mut counts.offset, self.to_copy);
        transfer.in_flight = transfer.offset - finished;
        transfer.missed = volatile(&counts.missed);
        copy_words(&mut transfer.ends, &stream.ends);
        (transfer.header.time, transfer.thread, transfer.stream) = (now(), Task::current().thread(), id);
        (self.start, self.end) = (transfer.offset, transfer.offset + self.to_copy);
    }

    #[inline(always)]
    pub fn finish(&self, stream: &mut Stream) {
        let counts = &mut stream.counts[usize::from(self.record.transfer.header.flow & 1)];
        fetch_add(&mut counts.finished, self.end - self.start);
    }

    /// Sends what was numbered. The record is left as `SHARED` only if all went out, and some as that.
    #[inline(always)]
    pub fn send(&mut self, stream: &mut Stream) {
        if volatile(&self.to_copy) != 0 {
            self.send_bytes(stream);
            if !volatile(&self.source.is_last) {
                return;
            }
        }
        self.record.transfer.header.kind = kind::END;
        ring::send(&self.record.transfer);
    }

    #[inline(always)]
    fn send_bytes(mut self: &mut Self, stream: &mut Stream) {
        if self.skip_unwanted(stream) {
            return;
        }
        let transfer = &mut self.record.transfer;
        if self.source.is_lent {
            transfer.header.kind = kind::DATA;
        }
        if volatile(&transfer.header.kind) == kind::SHARED && transfer.portion.length != 0 {
            self.to_skip = echo(transfer);
        }
        (self.to_copy, self.gathered) = (self.to_copy - volatile(&self.to_skip), 0);
        if self.to_copy == 0 {
            transfer.header.kind = kind::DATA;
            return;
        }
        repeat(MAX_STEPS, step, &mut self);
        self.count_the_rest(stream);
    }

    /// Passes over the first bytes, if correlator has no use for them. Returns whether that was all.
    #[inline(always)]
    pub fn skip_unwanted(&mut self, stream: &mut Stream) -> bool {
        let transfer = &mut self.record.transfer;
        self.to_skip = unwanted_bytes(transfer, &self.source, self.to_copy).min(self.to_copy);
        if self.to_skip != 0 {
            miss(transfer, stream, self.to_skip);
        }
        volatile(&self.to_skip) == volatile(&self.to_copy)
    }

    /// Whatever was numbered and has not been sent is lost.
    #[inline(always)]
    pub fn count_the_rest(&mut self, stream: &mut Stream) {
        let transfer = &mut self.record.transfer;
        let lost = self.end - transfer.offset;
        if lost != 0 {
            miss(transfer, stream, lost);
            if LOSSES.insert(transfer.half(), &*transfer, 0).is_err() {
                ring::miss(&transfer.header.pid, cause::FULL_MAP);
            }
            ring::count(counter::DROPS);
        }
    }
}

/// Passes over bytes that will never be delivered. The pipe's other end must then send its own.
#[inline(always)]
fn miss(transfer: &mut Transfer, stream: &mut Stream, bytes: u64) {
    let counts = &mut stream.counts[usize::from(transfer.header.flow & 1)];
    transfer.header.kind = kind::DATA;
    transfer.offset += bytes;
    transfer.missed = fetch_add(&mut counts.missed, bytes) + bytes;
}

/// Refers to the bytes that the pipe's other end has sent. Returns how many need no copy.
#[inline(always)]
fn echo(transfer: &mut Transfer) -> u64 {
    transfer.header.kind = kind::ECHO;
    let is_sent = ring::send_payload(transfer, size_of::<Transfer>() as u64);
    transfer.header.kind = kind::SHARED;
    let length = if is_sent { transfer.portion.length } else { 0 };
    transfer.portion.start += length;
    transfer.offset += u64::from(length);
    length.into()
}

#[inline(always)]
fn unwanted_bytes(transfer: &Transfer, source: &Source, length: u64) -> u64 {
    let half = transfer.half();
    match SKIPS.get(half.skip_slot()) {
        Some(skip)
            if skip.stream == half.stream
                && skip.epoch == u64::from(transfer.ends.epoch)
                && transfer.header.time < skip.until_time
                && !(skip.until_offset == MUTED && may_hold_message(source, length)) =>
        {
            skip.until_offset.saturating_sub(transfer.offset)
        }
        _ => 0,
    }
}

/// A muted stream can turn to messages at any time. SDKs flush each, so a write begins or ends with it.
#[inline(always)]
fn may_hold_message(source: &Source, length: u64) -> bool {
    if source.segments == 0 && read_user::<u16>(source.address + length - 2).to_le_bytes() == *b"}\n" {
        return true;
    }
    matches!(
        &read_user::<u32>(source.start()).to_le_bytes(),
        [b'{', b'"' | b' ' | b'\n', ..] | [b'[' | b'\n', b'{', ..] | b"POST" | b"HTTP" | b"data" | b"even"
    )
}

/// Takes the next piece of the source, and sends the record once it is full or the last.
extern "C" fn step(_: u64, copier: &mut &mut Copier) -> i64 {
    const STOP: i64 = 1;
    let source = &mut copier.source;
    if source.length == 0 {
        return source.advance().map_or(STOP, |()| 0);
    }
    if copier.to_skip != 0 {
        let skipped = copier.to_skip.min(source.length);
        copier.to_skip -= skipped;
        source.address += skipped;
        source.length -= skipped;
        return 0;
    }

    let gathered = opaque(copier.gathered);
    if gathered >= CHUNK as u64 {
        return STOP;
    }
    let piece = opaque(source.length.min(copier.to_copy).min(CHUNK as u64 - gathered));
    if piece > CHUNK as u64 {
        return STOP;
    }
    let (address, length) = (source.address, gathered + piece);
    source.address += piece;
    source.length -= piece;
    copier.to_copy -= piece;
    copier.gathered = length;
    copier.record.transfer.portion.length = length as u32;
    if piece == CHUNK as u64 {
        if !send_directly(&copier.record.transfer, address) {
            return STOP;
        }
    } else {
        // SAFETY: position and length are each at most half the buffer, and the helper handles faults.
        let fault = unsafe {
            let into = copier.record.bytes.as_mut_ptr().add(gathered as usize);
            generated::bpf_probe_read_user(into.cast(), piece as u32, address as _)
        };
        if fault != 0 {
            return STOP;
        }
        if length < CHUNK as u64 && copier.to_copy != 0 {
            return 0;
        }
        if !ring::send_payload(&copier.record, size_of::<Transfer>() as u64 + length) {
            return STOP;
        }
    }
    copier.record.transfer.offset += length;
    copier.record.transfer.portion.start += length as u32;
    copier.gathered = 0;
    i64::from(copier.to_copy == 0)
}

/// Spares a whole chunk the way through the copier's buffer.
#[inline(always)]
fn send_directly(transfer: &Transfer, address: u64) -> bool {
    ring::send_in_place(|record: *mut FullRecord| {
        // SAFETY: the record is reserved in the ring, and the helper handles faults.
        unsafe {
            copy_words(&mut (*record).transfer, transfer);
            generated::bpf_probe_read_user((&raw mut (*record).bytes).cast(), CHUNK as u32, address as _) == 0
        }
    })
}
