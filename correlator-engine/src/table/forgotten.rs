//! Remembers which keys a table has given up, in two bytes each, so that an eviction is not taken for an absence.

use std::hash::{BuildHasher, Hash};

const WORDS: usize = 1 << 16;
/// With four keys of six bits in a word, about one key in a hundred is wrongly thought to be there.
const KEYS: usize = 4 * WORDS;
const BATCH: usize = 64;

/// A Bloom filter in two halves. When the newer one is full the older is cleared, so it holds the last 262,144
/// keys at least.
#[derive(Default)]
pub struct Forgotten {
    /// The newer first. Empty until a key is added.
    halves: [Vec<u64>; 2],
    room: usize,
    /// Hashes that are yet to be added. Done together, their trips to memory overlap.
    batch: Vec<u64>,
    /// Not random, so that a replay makes the same mistakes as its run.
    hasher: foldhash::quality::FixedState,
}

impl Forgotten {
    #[inline]
    pub fn add(&mut self, key: &impl Hash) {
        self.batch.push(self.hasher.hash_one(key));
        if self.batch.len() == BATCH {
            self.add_batch();
        }
    }

    pub fn may_have(&self, key: &impl Hash) -> bool {
        let hash = self.hasher.hash_one(key);
        let (word, bits) = place(hash);
        self.batch.contains(&hash)
            || self.halves.iter().any(|half| half.get(word).is_some_and(|word| word & bits == bits))
    }

    fn add_batch(&mut self) {
        if self.room == 0 {
            self.halves.swap(0, 1);
            self.halves[0].clear();
            self.halves[0].resize(WORDS, 0);
            self.room = KEYS;
        }
        self.room -= BATCH;
        for (word, bits) in self.batch.drain(..).map(place) {
            self.halves[0][word] |= bits;
        }
    }
}

fn place(hash: u64) -> (usize, u64) {
    ((hash >> 40) as usize % WORDS, (0..6).fold(0, |bits, index| bits | 1 << (hash >> (6 * index) & 63)))
}
