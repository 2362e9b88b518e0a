//! Copies a write to a pipe only once, if both ends are targets: at the end that is seen first.
//!
//! Counting bytes cannot show that two ends have the same ones, since others may write and read too, and
//! some bytes are older than the probes. So each end proves by itself where its bytes lay in the pipe. A
//! *place* is the number of a slot, which the kernel counts up, times the page size, plus an offset in the
//! page. If a thread finds its end exactly as many places further on as it has moved bytes, those were its
//! bytes. Whatever cannot be proved so is copied.
//!
//! The two ends run at once, with no lock. So each word is written whole, and only after the records
//! that it speaks of are in the ring. At each end, one transfer at a time comes here: one that overlaps
//! another is copied and leaves no mark, since the other may be about to refer to the write that is kept.

use bytemuck::Zeroable;
use correlator_ebpf::{MAX_SHARED_WRITE, Portion, READ, SHARING_TIME, Transfer, WRITE, kind};

use crate::{
    kernel::{read, store, volatile},
    members::{Members, Scratch},
};

#[repr(C)]
#[derive(Clone, Copy, Zeroable)]
pub struct Pipe {
    /// By flow: the last thread, and the place where it left its end. Zero until that end is seen.
    marks: [Pair; 2],
    /// By flow: a write, and how many of its first bytes that end has sent as shared.
    shared: [Pair; 2],
    shared_at: u64,
    /// Where the bytes ended when the reader last emptied the pipe in mid-page. No write can add to that page.
    sealed: u64,
}

#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Zeroable)]
struct Pair(u64);

impl Pair {
    const NONE: Self = Self(0);

    #[inline(always)]
    fn new(first: u32, second: u32) -> Self {
        Self(u64::from(first) << 32 | u64::from(second))
    }

    #[inline(always)]
    fn first(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    fn second(self) -> u32 {
        self.0 as u32
    }
}

/// The kernel's ring of pages.
pub struct Slots {
    head: u32,
    tail: u32,
    count: u32,
    buffers: u64,
}

impl Slots {
    #[inline(always)]
    pub fn of(file: u64, scratch: &mut Scratch) -> Self {
        let pipe = Members::read(read(file + at!(file_private)), at!(pipe_head), at!(pipe_buffers), scratch);
        let (head, tail) = (pipe.get(at!(pipe_head)), pipe.get(at!(pipe_head) + 4));
        Self { head, tail, count: pipe.get(at!(pipe_slots)), buffers: pipe.get(at!(pipe_buffers)) }
    }

    /// The places of a slot's first unread byte, and of its end. An emptied slot still tells its end.
    #[inline(always)]
    fn bounds(&self, slot: u32) -> (u32, u32) {
        let buffer = self.buffers + u64::from(slot & self.count.wrapping_sub(1)) * at!(buffer_size);
        let [offset, length]: [u32; 2] = read(buffer + at!(buffer_offset));
        let start = place_of(slot).wrapping_add(offset);
        (start, start.wrapping_add(length))
    }
}

impl Pipe {
    /// Makes `transfer` a shared one if it can be, with the length of what the other end has sent already
    /// as that of its portion. Returns the mark for [`Self::publish`].
    #[inline(always)]
    pub fn plan(&mut self, slots: &Slots, transfer: &mut Transfer, length: u32) -> u64 {
        let place = if transfer.header.flow == WRITE {
            self.written(slots, transfer, length)
        } else {
            self.taken(slots, transfer, length)
        };
        Pair::new(transfer.thread, place).0
    }

    /// `transfer` is as the last of its records left it.
    #[inline(always)]
    pub fn publish(&mut self, mark: u64, transfer: &Transfer) {
        let Transfer { header, portion, .. } = transfer;
        let flow = usize::from(header.flow & 1);
        if header.kind == kind::SHARED {
            store(&mut self.shared_at, header.time);
            store(&mut self.shared[flow], Pair::new(portion.write, portion.start));
        }
        store(&mut self.marks[flow], Pair(mark));
    }

    /// A write is shared if it began a new slot, after the reader had taken all before it.
    #[inline(always)]
    fn written(&mut self, slots: &Slots, transfer: &mut Transfer, length: u32) -> u32 {
        let end = slots.bounds(slots.head.wrapping_sub(1)).1;
        let (own, reader) = (self.mark(WRITE), self.mark(READ));
        let write = next_page(own.second());
        if own.first() == transfer.thread
            && end.wrapping_sub(write) == length
            && length <= MAX_SHARED_WRITE
            && (own.second() == write || volatile(&self.sealed) == u64::from(own.second()))
            && reader != Pair::NONE
            && reader.second().wrapping_sub(write) <= next_page(length)
        {
            let sent = self.shared_by(READ, transfer);
            let echoed = if sent.first() == write { sent.second().min(length) } else { 0 };
            share(transfer, Portion { write, start: 0, length: echoed, total: length });
        } else {
            self.withdraw();
        }
        end
    }

    /// A read is an echo of the last write, or else is shared with one that has yet to return.
    #[inline(always)]
    fn taken(&mut self, slots: &Slots, transfer: &mut Transfer, length: u32) -> u32 {
        let is_empty = slots.head == slots.tail;
        let boundary = place_of(slots.tail);
        let next = if is_empty { boundary } else { slots.bounds(slots.tail).0 };
        let end = if next == boundary { slots.bounds(slots.tail.wrapping_sub(1)).1 } else { next };
        if is_empty && end != boundary {
            store(&mut self.sealed, end.into());
        }
        let (own, writer) = (self.mark(READ), self.mark(WRITE));
        if own.first() != transfer.thread || end.wrapping_sub(own.second()) != length {
            self.withdraw();
            return next;
        }

        let sent = self.shared_by(WRITE, transfer);
        let start = own.second().wrapping_sub(sent.first());
        if u64::from(start) + u64::from(length) <= u64::from(sent.second()) {
            share(transfer, Portion { write: sent.first(), start, length, total: 0 });
            return next;
        }
        let write = next_page(writer.second());
        let start = own.second().wrapping_sub(write);
        if writer != Pair::NONE
            && (start == 0 || volatile(&self.shared[READ as usize]) == Pair::new(write, start))
            && u64::from(start) + u64::from(length) <= u64::from(MAX_SHARED_WRITE)
        {
            share(transfer, Portion { write, start, length: 0, total: 0 });
        }
        next
    }

    #[inline(always)]
    fn mark(&self, flow: u16) -> Pair {
        volatile(&self.marks[flow as usize])
    }

    /// The other end's time may be the later one.
    #[inline(always)]
    fn shared_by(&self, flow: u16, transfer: &Transfer) -> Pair {
        let is_kept = transfer.header.time < volatile(&self.shared_at) + SHARING_TIME;
        if is_kept { volatile(&self.shared[flow as usize]) } else { Pair::NONE }
    }

    /// Places start again when a pipe is resized, or a FIFO is opened anew.
    #[inline(always)]
    fn withdraw(&mut self) {
        store(&mut self.shared[0], Pair::NONE);
        store(&mut self.shared[1], Pair::NONE);
    }
}

#[inline(always)]
fn share(transfer: &mut Transfer, portion: Portion) {
    (transfer.header.kind, transfer.portion) = (kind::SHARED, portion);
}

#[inline(always)]
fn place_of(slot: u32) -> u32 {
    slot.wrapping_mul(setting!(page_size))
}

#[inline(always)]
fn next_page(place: u32) -> u32 {
    let mask = setting!(page_size).wrapping_sub(1);
    place.wrapping_add(mask) & !mask
}
