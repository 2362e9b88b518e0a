//! The one kind of map for keys that observed processes choose: capped, counted and keyed at random.

use std::hash::Hash;

use hashlink::{LinkedHashMap, linked_hash_map::Entry};

/// When full, it gives up the entry that was inserted or touched longest ago.
pub struct Table<K, V> {
    entries: LinkedHashMap<K, V, ahash::RandomState>,
    name: &'static str,
    cap: usize,
    evictions: u64,
}

/// The names of tables that overflowed, and how many entries each gave up.
pub type Evictions = std::collections::BTreeMap<&'static str, u64>;

impl<K: Hash + Eq, V> Table<K, V> {
    pub fn new(name: &'static str, cap: usize) -> Self {
        Self { entries: LinkedHashMap::default(), name, cap, evictions: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.entries.get_mut(key)
    }

    /// Like [`Self::get_mut`], and puts the entry last in line for eviction.
    pub fn touch(&mut self, key: &K) -> Option<&mut V> {
        self.entries.to_back(key)
    }

    pub fn touch_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        if self.entries.len() >= self.cap && !self.entries.contains_key(&key) {
            self.make_room();
        }
        match self.entries.entry(key) {
            Entry::Occupied(mut entry) => {
                entry.to_back();
                entry.into_mut()
            }
            Entry::Vacant(entry) => entry.insert(make()),
        }
    }

    pub fn touch_or_default(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        self.touch_or_insert_with(key, V::default)
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.entries.insert(key, value);
        if self.entries.len() > self.cap {
            self.make_room();
        }
    }

    /// Evicts an entry if the table is full, for an owner that has more to do than drop it.
    pub fn make_room(&mut self) -> Option<(K, V)> {
        if self.entries.len() < self.cap {
            return None;
        }
        self.evictions += 1;
        self.entries.pop_front()
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.entries.remove(key)
    }

    /// Removes the entry that is first in line for eviction, if it is `expired`.
    pub fn pop_if(&mut self, expired: impl FnOnce(&V) -> bool) -> Option<(K, V)> {
        self.entries.front().filter(|(_, value)| expired(value))?;
        self.entries.pop_front()
    }

    #[cfg(test)]
    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.entries.keys()
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.entries.values_mut()
    }

    pub fn report(&self, evictions: &mut Evictions) {
        if self.evictions != 0 {
            *evictions.entry(self.name).or_default() += self.evictions;
        }
    }
}

/// Appends to a short list of recent items, dropping the oldest at `cap`.
pub fn push_recent<A: smallvec::Array>(list: &mut smallvec::SmallVec<A>, cap: usize, item: A::Item) {
    if list.len() >= cap {
        list.remove(0);
    }
    list.push(item);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evicts_the_entry_touched_longest_ago_and_counts_it() {
        let mut table = Table::new("things", 2);
        table.insert(1, 'a');
        table.insert(2, 'b');
        table.touch(&1);
        table.insert(3, 'c');
        assert_eq!(*table.touch_or_insert_with(1, || 'x'), 'a');
        table.touch_or_insert_with(4, || 'd');
        assert_eq!(table.keys().copied().collect::<Vec<_>>(), [1, 4]);
        let mut evictions = Evictions::new();
        table.report(&mut evictions);
        assert_eq!(evictions["things"], 2);
    }
}
