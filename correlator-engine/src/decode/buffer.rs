//! Reassembly buffers, all drawing on one budget.

use std::{
    cell::{Cell, RefCell},
    ops::{Deref, DerefMut},
    rc::Rc,
};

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
/// Memory of this size and above is kept for the next message, since fresh pages cost more than decoding them.
const WORTH_REUSING: usize = 16 << 10;
/// The most that is kept so. It is freed before it and the buffers together would exceed the budget.
const MAX_SPARE: usize = 12 << 20;
const MAX_SPARE_BLOCKS: usize = 4;
/// HTTP/2's header tables and WebSocket's windows last as long as their connections, so they have a budget of
/// their own.
const TABLE_BUDGET: usize = 128 << 20;

#[derive(Clone, Default)]
pub struct Budget(Rc<Memory>);

#[derive(Default)]
struct Memory {
    /// The bytes that all buffers hold between them.
    spent: Cell<usize>,
    tables: Cell<usize>,
    spare: RefCell<Vec<Vec<u8>>>,
}

impl Budget {
    /// Pays for memory that a library holds, until the reservation is dropped.
    pub fn reserve(&self, bytes: usize) -> Result<Reservation, GapReason> {
        if self.0.spent.get() + bytes
            > BUDGET - if bytes > SMALL_RESERVATION { HEADROOM } else { HEADROOM / 2 }
        {
            return Err(GapReason::BufferBudget);
        }
        self.spend(bytes);
        Ok(Reservation { bytes, budget: self.clone() })
    }

    pub fn is_ample(&self) -> bool {
        self.0.spent.get() <= MAX_SPARE
    }

    fn spend(&self, bytes: usize) {
        self.0.spent.update(|spent| spent + bytes);
        if !self.has_room_for_spare() {
            self.0.spare.take();
        }
    }

    fn has_room_for_spare(&self) -> bool {
        self.0.spent.get() + MAX_SPARE <= BUDGET - HEADROOM
    }

    /// A spare block may be much larger than its next message, so it is given only while the budget is ample.
    fn take_spare(&self, length: usize) -> Option<Vec<u8>> {
        if length < WORTH_REUSING || !self.is_ample() {
            return None;
        }
        let mut spare = self.0.spare.borrow_mut();
        let index = spare.iter().rposition(|block| block.capacity() >= length)?;
        self.0.spent.update(|spent| spent + spare[index].capacity());
        Some(spare.remove(index))
    }

    fn give_back(&self, mut block: Vec<u8>) {
        self.0.spent.update(|spent| spent - block.capacity());
        if (WORTH_REUSING..=MAX_SPARE).contains(&block.capacity()) && self.has_room_for_spare() {
            let mut spare = self.0.spare.borrow_mut();
            block.clear();
            spare.push(block);
            while spare.len() > MAX_SPARE_BLOCKS || spare.iter().map(Vec::capacity).sum::<usize>() > MAX_SPARE
            {
                spare.remove(0);
            }
        }
    }
}

pub struct Reservation {
    bytes: usize,
    budget: Budget,
}

impl Reservation {
    pub fn grow(&mut self, bytes: usize) -> Result<(), GapReason> {
        if bytes != 0 {
            self.bytes += std::mem::take(&mut self.budget.reserve(bytes)?.bytes);
        }
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.0.spent.update(|spent| spent - self.bytes);
    }
}

/// What one header table or window holds.
pub struct TableMemory {
    bytes: usize,
    budget: Budget,
}

impl TableMemory {
    pub fn new(budget: &Budget) -> Self {
        Self { bytes: 0, budget: budget.clone() }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns whether there was room.
    pub fn resize(&mut self, bytes: usize) -> bool {
        let total = self.budget.0.tables.get() - self.bytes + bytes;
        if total <= TABLE_BUDGET {
            self.budget.0.tables.set(total);
            self.bytes = bytes;
        }
        total <= TABLE_BUDGET
    }
}

impl Drop for TableMemory {
    fn drop(&mut self) {
        self.resize(0);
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

    #[inline]
    pub fn push(&mut self, more: &[u8]) -> Result<(), GapReason> {
        let length = self.bytes.len() + more.len();
        if length > self.bytes.capacity() {
            self.grow(length)?;
        }
        self.bytes.extend_from_slice(more);
        Ok(())
    }

    fn grow(&mut self, length: usize) -> Result<(), GapReason> {
        if length > MAX_MESSAGE {
            return Err(GapReason::MessageTooLarge);
        }
        if let Some(mut block) = self.budget.take_spare(length) {
            block.extend_from_slice(&self.bytes);
            self.budget.give_back(std::mem::replace(&mut self.bytes, block));
            return Ok(());
        }
        // Growth by a fraction keeps time linear, and wastes less of the budget than doubling.
        let capacity = self.bytes.capacity();
        let wanted = length.max(capacity + capacity / 4 + 256).min(MAX_MESSAGE);
        let spent = self.budget.0.spent.get() + wanted - capacity;
        if spent > if wanted > SMALL { BUDGET - HEADROOM } else { BUDGET } {
            return Err(GapReason::BufferBudget);
        }
        self.bytes.reserve_exact(wanted - self.bytes.len());
        self.budget.spend(self.bytes.capacity() - capacity);
        Ok(())
    }

    /// Drops all but the last `length` bytes.
    #[inline]
    pub fn keep_last(&mut self, length: usize) {
        let start = self.bytes.len().saturating_sub(length);
        if self.bytes.capacity() <= KEPT.max(4 * length) {
            self.bytes.drain(..start);
            return;
        }
        let tail = self.bytes[start..].to_vec();
        self.budget.spend(tail.capacity());
        self.budget.give_back(std::mem::replace(&mut self.bytes, tail));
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

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.budget.give_back(std::mem::take(&mut self.bytes));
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
        assert_eq!(budget.0.spent.get(), 0);
    }

    #[test]
    fn memory_is_reused_empty_and_little_of_it_is_kept() {
        let (budget, large) = (Budget::default(), vec![1; 5 << 20]);
        let mut buffers = [(); 4].map(|()| Buffer::new(&budget));
        buffers.iter_mut().for_each(|buffer| buffer.push(&large).unwrap());
        let last = buffers[3].as_ptr();
        buffers.iter_mut().for_each(Buffer::clear);
        assert_eq!((budget.0.spent.get(), budget.0.spare.borrow().len()), (0, 2));

        buffers[0].push(&[2]).and_then(|()| buffers[0].push(&[2; WORTH_REUSING])).unwrap();
        assert_eq!((buffers[0].as_ptr(), &*buffers[0]), (last, &[2; WORTH_REUSING + 1][..]));
        assert_eq!(budget.0.spent.get(), large.len());

        let _all_else = budget.reserve(BUDGET - HEADROOM - large.len()).unwrap();
        buffers[0].clear();
        assert!(budget.0.spare.borrow().is_empty());
    }
}
