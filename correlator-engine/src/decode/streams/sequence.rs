//! Puts the pieces of one flow in order, and tells a loss from a piece that another CPU has yet to commit.

use std::collections::BTreeMap;

use crate::{
    decode::buffer::{Budget, Buffer},
    wire::{LATE_WRITE, Position, Time},
};

/// A 16 MiB write in flight is about a thousand pieces.
const MAX_EARLY: usize = 4096;

pub enum Piece<'a> {
    Bytes(&'a Position, &'a [u8]),
    Gap(&'a Position, u64),
}

/// By their offset.
type Early = BTreeMap<u64, (Position, Buffer)>;

#[derive(Default)]
pub struct Sequence {
    epoch: u32,
    next: u64,
    missed: u64,
    /// Absent while there is none, as nearly always.
    early: Option<Box<Early>>,
}

impl Sequence {
    /// The offset of the next byte that is due.
    pub fn next(&self) -> u64 {
        self.next
    }

    pub fn is_waiting(&self) -> bool {
        self.early.is_some()
    }

    /// Starts at the first piece seen, less what the kernel has missed before it or has yet to deliver.
    pub fn starting_at(at: &Position) -> Self {
        let next = at.offset.saturating_sub(at.missed).saturating_sub(at.in_flight.into());
        Self { epoch: at.epoch, next, ..Self::default() }
    }

    /// With no bytes, it only learns that the flow has come this far.
    pub fn push(&mut self, at: &Position, bytes: &[u8], budget: &Budget, deliver: &mut impl FnMut(Piece)) {
        if at.epoch != self.epoch {
            self.release(Time::END, deliver);
            *self = Self::starting_at(at);
        }
        let unexplained = at.offset.saturating_sub(self.next) > at.missed.saturating_sub(self.missed);
        if unexplained && self.early.as_ref().is_none_or(|early| early.len() < MAX_EARLY) {
            let mut copy = Buffer::new(budget);
            if copy.push(bytes).is_ok() {
                let early = self.early.get_or_insert_default();
                if !(bytes.is_empty() && early.contains_key(&at.offset)) {
                    early.insert(at.offset, (*at, copy));
                }
                return;
            }
        }
        if unexplained {
            self.release_while(|early| early.offset < at.offset, deliver);
        }
        self.deliver(at, bytes, deliver);
        self.release(Time::default(), deliver);
    }

    /// Moves past a piece that the caller decodes itself. Refuses one that is not simply the next.
    pub fn pass(&mut self, at: &Position, length: u64) -> bool {
        let is_next = at.epoch == self.epoch && at.offset == self.next && self.early.is_none();
        if is_next {
            (self.next, self.missed) = (at.offset + length, self.missed.max(at.missed));
        }
        is_next
    }

    /// Delivers the early pieces that are now due, or that have waited long enough.
    pub fn release(&mut self, now: Time, deliver: &mut impl FnMut(Piece)) {
        self.release_while(|early| early.time + LATE_WRITE <= now, deliver);
    }

    fn release_while(&mut self, overdue: impl Fn(&Position) -> bool, deliver: &mut impl FnMut(Piece)) {
        while let Some(first) = self.early.as_mut().and_then(|early| early.first_entry()) {
            if *first.key() > self.next && !overdue(&first.get().0) {
                return;
            }
            let (at, bytes) = first.remove();
            self.deliver(&at, &bytes, deliver);
        }
        self.early = None;
    }

    fn deliver(&mut self, at: &Position, bytes: &[u8], deliver: &mut impl FnMut(Piece)) {
        // Anything before `next` has been counted as a gap already.
        let Some(gap) = at.offset.checked_sub(self.next) else { return };
        if gap != 0 {
            deliver(Piece::Gap(at, gap));
        }
        (self.next, self.missed) = (at.offset + bytes.len() as u64, self.missed.max(at.missed));
        if !bytes.is_empty() {
            deliver(Piece::Bytes(at, bytes));
        }
    }
}
