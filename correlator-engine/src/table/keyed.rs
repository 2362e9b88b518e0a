//! A slab whose values are also found by key. Its hash is keyed at random, since the wire chooses the keys.

use std::{
    hash::{BuildHasher, Hash},
    hint::black_box,
};

use hashbrown::HashTable;

use super::{
    ledger::Limit,
    slab::{Handle, Slab},
};
use crate::wire::Pid;

const PREFETCHED: usize = 16;

pub struct Table<K, V> {
    entries: Slab<Entry<K, V>>,
    index: HashTable<u32>,
    /// Of each slot's key, so that the index can grow without reading an entry.
    hashes: Vec<u32>,
    evictions: usize,
    hasher: foldhash::fast::RandomState,
}

struct Entry<K, V> {
    key: K,
    value: V,
}

impl<K: Hash + Eq, V> Table<K, V> {
    pub fn new(limit: Limit) -> Self {
        Self::with_side(limit, Limit::cache(0))
    }

    /// With a second queue, for [`Self::set_aside`].
    pub fn with_side(main: Limit, side: Limit) -> Self {
        Self {
            entries: Slab::with_side(main, side),
            index: HashTable::new(),
            hashes: Vec::new(),
            evictions: 0,
            hasher: Default::default(),
        }
    }

    /// Entries that are made from now on count as this process's share.
    pub fn on_behalf_of(&mut self, pid: Pid) -> &mut Self {
        self.entries.on_behalf_of(pid);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.index.is_empty()
    }

    #[inline]
    pub fn get(&self, key: &K) -> Option<&V> {
        Some(&self.entries.at(self.slot_of(key)?).value)
    }

    #[inline]
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        Some(&mut self.entries.at_mut(self.slot_of(key)?).value)
    }

    /// Like [`Self::get_mut`], and puts the entry last in line for eviction.
    #[inline]
    pub fn touch(&mut self, key: &K) -> Option<&mut V> {
        let slot = self.slot_of(key)?;
        self.entries.touch(slot);
        Some(&mut self.entries.at_mut(slot).value)
    }

    #[inline]
    pub fn touch_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        self.enter(key, |_| make(), |_, _| {}).1
    }

    pub fn touch_or_default(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        self.touch_or_insert_with(key, V::default)
    }

    pub fn insert(&mut self, key: K, value: V) {
        let hash = self.hash(&key);
        match self.find(hash, &key) {
            Some(slot) => {
                self.entries.touch(slot);
                self.entries.at_mut(slot).value = value;
            }
            None => _ = self.add(hash, key, |_| value, |_, _| {}),
        }
    }

    /// Evicts an entry if the main queue is full, for an owner that has more to do than drop it.
    pub fn make_room(&mut self) -> Option<(K, V)> {
        let victim = self.entries.victim(false)?;
        self.take(victim.cast())
    }

    /// The same for the side queue.
    pub fn make_room_aside(&mut self) -> Option<(K, V)> {
        let victim = self.entries.victim(true)?;
        self.take(victim.cast())
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        Some(self.take(self.handle(key)?)?.1)
    }

    /// Removes the entry that is first in line for eviction, if it is `expired`.
    #[inline]
    pub fn pop_if(&mut self, expired: impl FnOnce(&V) -> bool) -> Option<(K, V)> {
        let oldest = self.entries.oldest()?;
        if expired(&self.entries.at(oldest.slot).value) { self.take(oldest.cast()) } else { None }
    }

    /// In no particular order.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.entries.values_mut().map(|entry| &mut entry.value)
    }

    #[inline]
    fn hash(&self, key: &K) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    #[inline]
    fn slot_of(&self, key: &K) -> Option<u32> {
        if self.index.is_empty() { None } else { self.find(self.hash(key), key) }
    }

    #[inline]
    fn find(&self, hash: u32, key: &K) -> Option<u32> {
        self.index.find(widen(hash), |&slot| self.entries.at(slot).key == *key).copied()
    }

    fn add(
        &mut self,
        hash: u32,
        key: K,
        make: impl FnOnce(Handle<V>) -> V,
        evicted: impl FnOnce(&K, &V),
    ) -> u32 {
        self.evict(false, evicted);
        let slot = self.entries.insert(|handle| Entry { key, value: make(handle.cast()) }).slot;
        match self.hashes.get_mut(slot as usize) {
            Some(known) => *known = hash,
            None => self.hashes.push(hash),
        }
        self.index.insert_unique(widen(hash), slot, |&slot| widen(self.hashes[slot as usize]));
        // The marks that removals leave make the index grow, even in a table that is full.
        if self.index.capacity() > 3 * self.index.len() + 1024 {
            self.index.shrink_to(self.index.len() * 5 / 4, |&slot| widen(self.hashes[slot as usize]));
        }
        slot
    }

    #[inline]
    fn evict(&mut self, of_side: bool, evicted: impl FnOnce(&K, &V)) {
        if let Some(victim) = self.entries.victim(of_side) {
            self.evictions += 1;
            if self.evictions.is_multiple_of(PREFETCHED) {
                self.prefetch_victims(victim.slot);
            }
            let entry = self.entries.at(victim.slot);
            evicted(&entry.key, &entry.value);
            self.unindex(victim.slot);
            self.entries.discard(victim);
        }
    }

    /// The next to be evicted have gone cold. Read together, their trips to memory overlap.
    #[cold]
    fn prefetch_victims(&self, first: u32) {
        for slot in self.entries.in_line_from(first).take(PREFETCHED) {
            black_box((
                self.entries.at(slot),
                self.index.find(widen(self.hashes[slot as usize]), |&own| own == slot),
            ));
        }
    }

    #[inline]
    fn unindex(&mut self, slot: u32) {
        if let Ok(entry) = self.index.find_entry(widen(self.hashes[slot as usize]), |&own| own == slot) {
            entry.remove();
        }
    }
}

/// By handle, which spares the look-up.
impl<K: Hash + Eq, V> Table<K, V> {
    #[inline]
    pub fn handle(&self, key: &K) -> Option<Handle<V>> {
        Some(self.entries.handle(self.slot_of(key)?).cast())
    }

    #[inline]
    pub fn at(&self, handle: Handle<V>) -> Option<&V> {
        Some(&self.entries.get(handle.cast())?.value)
    }

    #[inline]
    pub fn at_mut(&mut self, handle: Handle<V>) -> Option<&mut V> {
        Some(&mut self.entries.get_mut(handle.cast())?.value)
    }

    /// Like [`Self::at_mut`], and puts the entry last in line for eviction.
    pub fn touch_at(&mut self, handle: Handle<V>) -> Option<&mut V> {
        self.at(handle)?;
        self.entries.touch(handle.slot);
        self.at_mut(handle)
    }

    /// Touches the entry, or makes it. `evicted` is shown the one that had to make room.
    #[inline]
    pub fn enter(
        &mut self,
        key: K,
        make: impl FnOnce(Handle<V>) -> V,
        evicted: impl FnOnce(&K, &V),
    ) -> (Handle<V>, &mut V) {
        let hash = self.hash(&key);
        let slot = match self.find(hash, &key) {
            Some(slot) => {
                self.entries.touch(slot);
                slot
            }
            None => self.add(hash, key, make, evicted),
        };
        (self.entries.handle(slot).cast(), &mut self.entries.at_mut(slot).value)
    }

    pub fn take(&mut self, handle: Handle<V>) -> Option<(K, V)> {
        self.at(handle)?;
        self.unindex(handle.slot);
        self.entries.remove(handle.cast()).map(|entry| (entry.key, entry.value))
    }

    pub fn is_aside(&self, handle: Handle<V>) -> bool {
        self.at(handle).is_some() && self.entries.is_aside(handle.slot)
    }

    /// Moves an entry to the side queue, where it is found all the same.
    pub fn set_aside(&mut self, handle: Handle<V>) {
        self.move_to(true, handle, |_, _| {});
    }

    /// Moves an entry to the main queue. `evicted` is shown the one that had to make room.
    pub fn bring_back(&mut self, handle: Handle<V>, evicted: impl FnOnce(&K, &V)) {
        self.move_to(false, handle, evicted);
    }

    fn move_to(&mut self, side: bool, handle: Handle<V>, evicted: impl FnOnce(&K, &V)) {
        if self.at(handle).is_some() && self.entries.is_aside(handle.slot) != side {
            self.evict(side, evicted);
            self.entries.change_queue(handle.slot);
        }
    }
}

/// The index takes a position from the low bits of a hash, and a tag from the high ones.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
