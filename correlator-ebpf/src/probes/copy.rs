//! Numbering a transfer's bytes and copying them to the ring. What does not fit is numbered all the
//! same, so a loss is an exact gap in one stream.

use aya_ebpf::{
    EbpfContext,
    helpers::{bpf_probe_read_user, generated},
    macros::map,
    maps::{Array, HashMap, PerCpuArray},
    programs::BtfTracePointContext,
};
use correlator_ebpf::{CHUNK, Half, Header, MAX_LOSSES, MUTED, SKIP_SLOTS, Skip, Transfer, counter, kind};

use crate::{
    hello,
    kernel::{Task, fetch_add, now, opaque, read_user, repeat},
    ring,
    stream::{self, Counts, Stream},
};

/// Enough for `IOV_MAX` segments and the 2 GiB that one system call can move.
const MAX_STEPS: u32 = 1 << 18;

/// A uprobe can be preempted by another, so each CPU has several copiers for them.
const UPROBE_COPIERS: u32 = 4;

/// Where a transfer's bytes lie in user memory. With no segment at all, they never came there.
#[derive(Clone, Copy, Default)]
pub struct Source {
    pub address: u64,
    pub length: u64,
    pub vector: u64,
    pub segments: u64,
}

impl Source {
    /// The address of its first byte.
    #[inline(always)]
    pub fn start(&self) -> u64 {
        if self.segments == 0 { self.address } else { read_user(self.vector) }
    }
}

/// The cursor lives in map memory, where the verifier assumes nothing and so checks the loop once.
#[repr(C)]
pub struct Copier {
    claims: u64,
    source: Source,
    to_skip: u64,
    to_copy: u64,
    gathered: u64,
    record: Record,
}

#[repr(C)]
struct Record {
    transfer: Transfer,
    /// The verifier bounds a position and a length separately, so it must see room for both.
    bytes: [u8; 2 * CHUNK],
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
    pub fn claim() -> Option<&'static mut Self> {
        for slot in 1..=UPROBE_COPIERS {
            let copier = COPIERS.get_ptr_mut(slot)?;
            // SAFETY: a probe stays on its CPU, and only the one that counts the first claim uses the rest.
            unsafe {
                if fetch_add(&raw mut (*copier).claims, 1) == 0 {
                    return Some(&mut *copier);
                }
            }
        }
        ring::count(counter::NO_COPIER);
        None
    }

    #[inline(always)]
    pub fn release(&mut self) {
        // SAFETY: a reference is valid for writes.
        unsafe { (&raw mut self.claims).write_volatile(0) };
    }

    /// Notes that `length` bytes moved through a descriptor, or with zero, that the flow has ended.
    #[inline(always)]
    pub fn prepare(&mut self, pid: u32, flow: u16, descriptor: u64, length: u64, source: Source) {
        self.record.transfer.header = Header { kind: kind::DATA, flow, pid, time: 0 };
        self.record.transfer.descriptor = descriptor as u32;
        (self.source, self.to_copy) = (source, length);
    }
}

/// Reports what was prepared. As arguments, the same values would have the verifier check this once for
/// each kind of system call, which takes seconds.
#[inline(never)]
pub fn transfer(context: &BtfTracePointContext, copier: &mut Copier) {
    if let Some((id, stream)) = stream::behind(copier.record.transfer.descriptor) {
        transfer_on(context, copier, id, stream, hello::note);
    }
}

/// `inspect` sees the bytes first, even those that will be skipped.
#[inline(always)]
pub fn transfer_on(
    context: &impl EbpfContext,
    mut copier: &mut Copier,
    id: u64,
    stream: *mut Stream,
    inspect: impl FnOnce(&Transfer, &Source),
) {
    let Transfer { header, descriptor, .. } = copier.record.transfer;
    let length = copier.to_copy;
    // SAFETY: other CPUs share the stream's entry, and change its counts only atomically.
    let (ends, counts) = unsafe { ((*stream).ends, &raw mut (*stream).counts[usize::from(header.flow & 1)]) };
    // SAFETY: as above.
    let Counts { offset, missed } =
        unsafe { Counts { offset: fetch_add(&raw mut (*counts).offset, length), ..*counts } };
    // SAFETY: as above.
    let miss = |bytes: u64| unsafe { fetch_add(&raw mut (*counts).missed, bytes) + bytes };

    let transfer = &mut copier.record.transfer;
    let header = Header { time: now(), ..header };
    *transfer =
        Transfer { header, thread: Task::current().thread(), descriptor, stream: id, offset, missed, ends };
    if length == 0 {
        transfer.header.kind = kind::END;
        ring::send(transfer);
        return;
    }

    inspect(transfer, &copier.source);
    let half = Half { stream: id, flow: header.flow.into() };
    let unwanted = unwanted_bytes(half, transfer, &copier.source, length).min(length);
    if unwanted != 0 {
        transfer.offset += unwanted;
        transfer.missed = miss(unwanted);
        if unwanted == length {
            return;
        }
    }
    (copier.to_skip, copier.to_copy, copier.gathered) = (unwanted, length - unwanted, 0);
    if step(0, &mut copier) == 0 {
        repeat(MAX_STEPS, step, &mut copier);
    }

    let transfer = &mut copier.record.transfer;
    let lost = offset + length - transfer.offset;
    if lost != 0 {
        transfer.offset += lost;
        transfer.missed = miss(lost);
        if LOSSES.insert(half, &*transfer, 0).is_err() {
            ring::map_is_full(context, "LOSSES");
        }
        ring::count(counter::DROPS);
    }
}

#[inline(always)]
fn unwanted_bytes(half: Half, transfer: &Transfer, source: &Source, length: u64) -> u64 {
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
        if source.segments == 0 {
            return STOP;
        }
        // SAFETY: the helper handles faults, and a `struct iovec` is two words.
        let Ok(segment) = (unsafe { bpf_probe_read_user(source.vector as *const [u64; 2]) }) else {
            return STOP;
        };
        *source = Source {
            address: segment[0],
            length: segment[1],
            vector: source.vector + 16,
            segments: source.segments - 1,
        };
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
    // SAFETY: position and length are each at most half the buffer, and the helper handles faults.
    let fault = unsafe {
        let into = copier.record.bytes.as_mut_ptr().add(gathered as usize);
        generated::bpf_probe_read_user(into.cast(), piece as u32, source.address as _)
    };
    if fault != 0 {
        return STOP;
    }
    source.address += piece;
    source.length -= piece;
    copier.to_copy -= piece;
    let gathered = gathered + piece;
    copier.gathered = gathered;
    if gathered < CHUNK as u64 && copier.to_copy != 0 {
        return 0;
    }

    if !ring::send_payload(&copier.record, size_of::<Transfer>() as u64 + gathered) {
        return STOP;
    }
    copier.record.transfer.offset += gathered;
    copier.gathered = 0;
    i64::from(copier.to_copy == 0)
}
