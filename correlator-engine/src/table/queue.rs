//! The order in which a full slab gives up its slots.

use super::ledger::Limit;

/// Owners are told apart by their pid modulo this.
pub const OWNERS: usize = 4096;

/// A slot's place in its queue, which is a ring.
#[derive(Clone, Copy, Default)]
pub struct Place {
    previous: u32,
    pub next: u32,
    pub owner: u16,
    pub is_aside: bool,
}

/// The slot that was added or touched longest ago goes first. While one owner holds more than a quarter of
/// the queue, that owner's slots go first, so a noisy process cannot push out the others'.
pub struct Queue {
    limit: Limit,
    oldest: u32,
    length: usize,
    /// How many slots each owner has, as far as there have been owners.
    held: Vec<u32>,
    largest: u16,
}

impl Queue {
    pub fn new(limit: Limit) -> Self {
        Self { limit, oldest: 0, length: 0, held: vec![0], largest: 0 }
    }

    pub fn cap(&self) -> usize {
        self.limit.cap
    }

    pub fn oldest(&self) -> Option<u32> {
        (self.length != 0).then_some(self.oldest)
    }

    #[inline]
    pub fn push(&mut self, places: &mut [Place], slot: u32) {
        let owner = usize::from(places[slot as usize].owner);
        if owner >= self.held.len() {
            self.held.resize(owner + 1, 0);
        }
        self.held[owner] += 1;
        if self.held[owner] > self.held[usize::from(self.largest)] {
            self.largest = owner as u16;
        }
        if self.length == 0 {
            self.oldest = slot;
            places[slot as usize].previous = slot;
        }
        self.length += 1;
        self.link(places, slot);
    }

    #[inline]
    pub fn remove(&mut self, places: &mut [Place], slot: u32) {
        self.held[usize::from(places[slot as usize].owner)] -= 1;
        self.length -= 1;
        self.unlink(places, slot);
    }

    /// Puts a slot last in line.
    #[inline]
    pub fn touch(&mut self, places: &mut [Place], slot: u32) {
        if slot == self.oldest {
            self.oldest = places[slot as usize].next;
        } else if places[slot as usize].next != self.oldest {
            self.unlink(places, slot);
            self.link(places, slot);
        }
    }

    /// The slot that must go before another is added, which is counted as evicted.
    #[inline]
    pub fn victim(&mut self, places: &[Place]) -> Option<u32> {
        if self.length < self.limit.cap {
            return None;
        }
        self.limit.evicted.add(1);
        if self.held[usize::from(self.largest)] as usize > self.limit.cap / 4 {
            // Each that is spared goes to the back: over time, three at most for each that is evicted.
            while places[self.oldest as usize].owner != self.largest {
                self.oldest = places[self.oldest as usize].next;
            }
        }
        self.oldest()
    }

    fn link(&mut self, places: &mut [Place], slot: u32) {
        let newest = std::mem::replace(&mut places[self.oldest as usize].previous, slot);
        places[newest as usize].next = slot;
        (places[slot as usize].previous, places[slot as usize].next) = (newest, self.oldest);
    }

    fn unlink(&mut self, places: &mut [Place], slot: u32) {
        let Place { previous, next, .. } = places[slot as usize];
        places[previous as usize].next = next;
        places[next as usize].previous = previous;
        if slot == self.oldest {
            self.oldest = next;
        }
    }
}
