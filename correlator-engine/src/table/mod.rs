//! The one kind of map for keys that observed processes choose: capped, counted and keyed at random.

use std::hash::Hash;

use hashbrown::HashTable;
use lru_slab::LruSlab;

use crate::wire::Pid;

/// Owners are told apart by their pid modulo this.
const OWNERS: usize = 4096;

/// When full, it gives up the entry that was inserted or touched longest ago. While one owner holds more
/// than a quarter of it, that owner's entries go first, so a noisy process cannot push out the others'.
pub struct Table<K, V> {
    /// A full table reuses its slots in the order in which they lie, which the processor can foresee.
    entries: LruSlab<Entry<K, V>>,
    index: HashTable<Slot>,
    hasher: ahash::RandomState,
    name: &'static str,
    cap: usize,
    evictions: u64,
    shares: Shares,
}

type Slot = u32;

struct Entry<K, V> {
    key: K,
    value: V,
    owner: u16,
}

#[derive(Default)]
struct Shares {
    /// Whose the next entries are.
    owner: u16,
    /// Indexed by owner. Empty in a table whose entries are no one's.
    held: Vec<u32>,
    largest: u16,
}

/// The names of tables that overflowed, and how many entries each gave up.
pub type Evictions = std::collections::BTreeMap<&'static str, u64>;

impl<K: Hash + Eq, V> Table<K, V> {
    pub fn new(name: &'static str, cap: usize) -> Self {
        let (entries, index, hasher) = Default::default();
        Self { entries, index, hasher, name, cap, evictions: 0, shares: Shares::default() }
    }

    /// Entries that are made from now on are this process's.
    pub fn on_behalf_of(&mut self, pid: Pid) -> &mut Self {
        if self.shares.held.is_empty() {
            self.shares.held = vec![0; OWNERS];
            self.shares.held[0] = self.entries.len();
        }
        self.shares.owner = (pid as usize % OWNERS) as u16;
        self
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        Some(&self.entries.peek(self.slot_of(key)?).value)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        Some(&mut self.entries.peek_mut(self.slot_of(key)?).value)
    }

    /// Like [`Self::get_mut`], and puts the entry last in line for eviction.
    pub fn touch(&mut self, key: &K) -> Option<&mut V> {
        Some(&mut self.entries.get_mut(self.slot_of(key)?).value)
    }

    pub fn touch_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        let hash = self.hasher.hash_one(&key);
        let slot = self.find(hash, &key).unwrap_or_else(|| self.add(hash, key, make()));
        &mut self.entries.get_mut(slot).value
    }

    pub fn touch_or_default(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        self.touch_or_insert_with(key, V::default)
    }

    pub fn insert(&mut self, key: K, value: V) {
        let hash = self.hasher.hash_one(&key);
        match self.find(hash, &key) {
            Some(slot) => self.entries.get_mut(slot).value = value,
            None => _ = self.add(hash, key, value),
        }
    }

    /// Evicts an entry if the table is full, for an owner that has more to do than drop it.
    pub fn make_room(&mut self) -> Option<(K, V)> {
        if self.index.len() < self.cap {
            return None;
        }
        self.evictions += 1;
        let noisy = Some(self.shares.largest).filter(|&owner| self.shares.of(owner) > self.cap / 4);
        loop {
            // Each that is spared goes to the back: over time, three at most for each that is evicted.
            let slot = self.entries.lru()?;
            if noisy.is_none_or(|noisy| self.entries.get_mut(slot).owner == noisy) {
                return self.take(slot);
            }
        }
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        let entry =
            self.index.find_entry(self.hasher.hash_one(key), |&slot| self.entries.peek(slot).key == *key);
        let entry = self.entries.remove(entry.ok()?.remove().0);
        self.shares.release(entry.owner);
        Some(entry.value)
    }

    /// Removes the entry that is first in line for eviction, if it is `expired`.
    pub fn pop_if(&mut self, expired: impl FnOnce(&V) -> bool) -> Option<(K, V)> {
        self.take(self.entries.lru().filter(|&slot| expired(&self.entries.peek(slot).value))?)
    }

    /// The first in line for eviction first.
    #[cfg(test)]
    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.entries.iter().rev().map(|(_, entry)| &entry.key)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.entries.iter_mut().rev().map(|(_, entry)| &mut entry.value)
    }

    pub fn report(&self, evictions: &mut Evictions) {
        if self.evictions != 0 {
            *evictions.entry(self.name).or_default() += self.evictions;
        }
    }

    #[inline]
    fn slot_of(&self, key: &K) -> Option<Slot> {
        if self.index.is_empty() { None } else { self.find(self.hasher.hash_one(key), key) }
    }

    fn find(&self, hash: u64, key: &K) -> Option<Slot> {
        self.index.find(hash, |&slot| self.entries.peek(slot).key == *key).copied()
    }

    fn add(&mut self, hash: u64, key: K, value: V) -> Slot {
        self.make_room();
        let slot = self.entries.insert(Entry { key, value, owner: self.shares.admit() });
        self.index.insert_unique(hash, slot, |&slot| self.hasher.hash_one(&self.entries.peek(slot).key));
        slot
    }

    fn take(&mut self, slot: Slot) -> Option<(K, V)> {
        let Entry { key, value, owner } = self.entries.remove(slot);
        self.index.find_entry(self.hasher.hash_one(&key), |&other| other == slot).ok()?.remove();
        self.shares.release(owner);
        Some((key, value))
    }
}

impl Shares {
    fn of(&self, owner: u16) -> usize {
        self.held.get(usize::from(owner)).map_or(0, |&held| held as usize)
    }

    fn admit(&mut self) -> u16 {
        self.held.get_mut(usize::from(self.owner)).into_iter().for_each(|held| *held += 1);
        if self.of(self.owner) > self.of(self.largest) {
            self.largest = self.owner;
        }
        self.owner
    }

    fn release(&mut self, owner: u16) {
        self.held.get_mut(usize::from(owner)).into_iter().for_each(|held| *held -= 1);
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

    #[test]
    fn a_noisy_owner_evicts_only_its_own_entries() {
        let mut table = Table::new("things", 100);
        (0..20).for_each(|key| table.on_behalf_of(key + 1).insert(key, ()));
        (1000..9000).for_each(|key| table.on_behalf_of(77).insert(key, ()));
        table.on_behalf_of(21).insert(20, ());
        let (quiet, noisy): (Vec<Pid>, Vec<_>) = table.keys().partition(|&&key| key < 1000);
        assert_eq!((quiet.len(), noisy), (21, (8921..9000).collect()));
    }
}
