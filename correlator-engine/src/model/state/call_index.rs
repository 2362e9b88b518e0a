//! Finds the calls of the history by a key and a stretch of time.

use std::{collections::BTreeMap, hash::Hash, ops::RangeInclusive};

use super::call::Call;
use crate::wire::{CallId, Time};

/// Two keys are the same if their hashes are. It is bounded by the history, through [`Self::prune`].
pub struct CallIndex<V> {
    entries: BTreeMap<(u64, Time, CallId), V>,
    hasher: ahash::RandomState,
    after_pruning: usize,
}

impl<V> Default for CallIndex<V> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), hasher: Default::default(), after_pruning: 0 }
    }
}

impl<V> CallIndex<V> {
    pub fn insert(&mut self, key: impl Hash, call: &Call, value: V) {
        self.entries.insert((self.hasher.hash_one(key), call.opened, call.id), value);
    }

    /// The earliest first.
    pub fn get<K: Hash>(
        &self,
        key: K,
        opened: RangeInclusive<Time>,
    ) -> impl DoubleEndedIterator<Item = &V> + use<'_, K, V> {
        self.entries.range(self.bounds(key, opened)).map(|(_, value)| value)
    }

    /// Shows each entry to `keep`, the earliest first, and removes those that it refuses.
    pub fn retain(
        &mut self,
        key: impl Hash,
        opened: RangeInclusive<Time>,
        mut keep: impl FnMut(&mut V) -> bool,
    ) {
        self.entries.extract_if(self.bounds(key, opened), |_, value| !keep(value)).for_each(drop);
    }

    /// Drops the calls opened before a time, once the index has grown enough to pay for the search.
    pub fn prune(&mut self, before: Time) {
        if self.entries.len() > self.after_pruning + self.after_pruning / 4 {
            self.entries.retain(|&(_, opened, _), _| before <= opened);
            self.after_pruning = self.entries.len();
        }
    }

    fn bounds(&self, key: impl Hash, opened: RangeInclusive<Time>) -> RangeInclusive<(u64, Time, CallId)> {
        let (key, (from, until)) = (self.hasher.hash_one(key), opened.into_inner());
        // No call has the id zero, so a stretch that ends before it starts is empty.
        let first = (key, from, CallId(0));
        first..=(key, until, CallId(u64::MAX)).max(first)
    }
}
