//! Reassembly buffers, all drawing on one budget.

use std::{cell::Cell, ops::Deref, rc::Rc};

use crate::wire::GapReason;

pub const MAX_MESSAGE: usize = 20 << 20;
/// Beyond one message of the largest size, a body may inflate this many times.
pub const MAX_RATIO: u64 = 200;
/// Room for a message of the largest size at both of its ends, and for everyone else meanwhile.
const BUDGET: usize = 48 << 20;
/// Large buffers leave this much of the budget to small ones.
const HEADROOM: usize = 8 << 20;
const SMALL: usize = 256 << 10;
/// Reservations up to this size may use half of the headroom. They last long, so they may not use it all.
const SMALL_RESERVATION: usize = 16 << 10;
/// An emptied buffer up to this size keeps its memory.
const KEPT: usize = 1024;

/// The bytes that all buffers hold between them.
#[derive(Clone, Default)]
pub struct Budget(Rc<Cell<usize>>);

impl Budget {
    /// Pays for memory that a library holds, until the reservation is dropped.
    pub fn reserve(&self, bytes: usize) -> Result<Reservation, GapReason> {
        if self.0.get() + bytes > BUDGET - if bytes > SMALL_RESERVATION { HEADROOM } else { HEADROOM / 2 } {
            return Err(GapReason::BufferBudget);
        }
        self.0.update(|spent| spent + bytes);
        Ok(Reservation { bytes, budget: self.clone() })
    }
}

pub struct Reservation {
    bytes: usize,
    budget: Budget,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.0.update(|spent| spent - self.bytes);
    }
}

pub struct Buffer {
    bytes: Vec<u8>,
    budget: Budget,
}

impl Buffer {
    pub fn new(budget: &Budget) -> Self {
        Self { bytes: Vec::new(), budget: budget.clone() }
    }

    pub fn push(&mut self, more: &[u8]) -> Result<(), GapReason> {
        let (length, capacity) = (self.bytes.len() + more.len(), self.bytes.capacity());
        if length > MAX_MESSAGE {
            return Err(GapReason::MessageTooLarge);
        }
        if length > capacity {
            // Growth by a fraction keeps time linear, and wastes less of the budget than doubling.
            let wanted = length.max(capacity + capacity / 4 + 256).min(MAX_MESSAGE);
            let spent = self.budget.0.get() + wanted - capacity;
            if spent > if wanted > SMALL { BUDGET - HEADROOM } else { BUDGET } {
                return Err(GapReason::BufferBudget);
            }
            self.bytes.reserve_exact(wanted - self.bytes.len());
            self.budget.0.update(|spent| spent + self.bytes.capacity() - capacity);
        }
        self.bytes.extend_from_slice(more);
        Ok(())
    }

    /// Drops all but the last `length` bytes.
    pub fn keep_last(&mut self, length: usize) {
        self.bytes.drain(..self.bytes.len().saturating_sub(length));
        let capacity = self.bytes.capacity();
        if capacity > KEPT.max(4 * length) {
            self.bytes.shrink_to_fit();
            self.budget.0.update(|spent| spent + self.bytes.capacity() - capacity);
        }
    }

    pub fn clear(&mut self) {
        self.keep_last(0);
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.budget.0.update(|spent| spent - self.bytes.capacity());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_messages_cannot_spend_what_small_ones_need() {
        let (budget, largest) = (Budget::default(), vec![0; MAX_MESSAGE]);
        let mut buffers = [(); 3].map(|()| Buffer::new(&budget));
        assert_eq!([buffers[0].push(&largest), buffers[1].push(&largest)], [Ok(()); 2]);
        assert_eq!(buffers[0].push(b"x"), Err(GapReason::MessageTooLarge));
        assert_eq!(buffers[2].push(&largest[..9 << 20]), Err(GapReason::BufferBudget));
        assert_eq!(buffers[2].push(&largest[..SMALL]), Ok(()));
        buffers[0].clear();
        assert_eq!(buffers[2].push(&largest[..9 << 20]), Ok(()));
        drop(buffers);
        assert_eq!(budget.0.get(), 0);
    }
}
