//! Lists of handles by key. Adding and removing take the same time however long a list is.

use std::{
    hash::{BuildHasher, Hash},
    marker::PhantomData,
};

use hashbrown::{HashTable, hash_table::Entry};
use smallvec::SmallVec;

use super::slab::Handle;

/// How far from the end of its list a value is put. Things come nearly in order.
const MAX_OVERTAKEN: usize = 64;
const NONE: u32 = u32::MAX;

/// Two keys are the same if their hashes are, which have 64 bits and a random key.
pub struct Index<K, V> {
    /// The first node of each list.
    lists: HashTable<u32>,
    nodes: Vec<Node<V>>,
    free: u32,
    hasher: foldhash::fast::RandomState,
    of: PhantomData<fn(K)>,
}

/// Part of a ring.
struct Node<V> {
    hash: u64,
    rank: u64,
    value: Handle<V>,
    previous: u32,
    next: u32,
    /// The next of its value's nodes, or the next free one.
    sibling: u32,
    is_first: bool,
}

/// All the places of one value in an index. The value keeps them, to be removed by.
pub struct Links(u32);

impl Default for Links {
    fn default() -> Self {
        Self(NONE)
    }
}

impl<K, V> Default for Index<K, V> {
    fn default() -> Self {
        Self {
            lists: HashTable::new(),
            nodes: Vec::new(),
            free: NONE,
            hasher: Default::default(),
            of: PhantomData,
        }
    }
}

impl<K: Hash, V> Index<K, V> {
    /// A list is in order of `rank`.
    #[inline]
    pub fn insert(&mut self, key: K, rank: u64, value: Handle<V>, links: &mut Links) {
        links.0 = self.link(self.hasher.hash_one(key), rank, value, links.0);
    }

    pub fn remove(&mut self, links: &mut Links) {
        while links.0 != NONE {
            let at = links.0;
            let node = &mut self.nodes[at as usize];
            links.0 = std::mem::replace(&mut node.sibling, self.free);
            self.free = at;
            let Node { hash, previous, next, is_first, .. } = *node;
            self.nodes[previous as usize].next = next;
            self.nodes[next as usize].previous = previous;
            if is_first && let Ok(mut list) = self.lists.find_entry(hash, |&first| first == at) {
                if next == at {
                    list.remove();
                } else {
                    *list.get_mut() = next;
                    self.nodes[next as usize].is_first = true;
                }
            }
        }
    }

    /// The lowest rank first.
    #[inline]
    pub fn get(&self, key: K) -> impl Iterator<Item = Handle<V>> + use<'_, K, V> {
        self.walk(self.first(key), |node| node.next)
    }

    /// The last `count` of a list, the lowest rank first.
    pub fn get_last(&self, key: K, count: usize) -> impl Iterator<Item = Handle<V>> + use<K, V> {
        self.get_reversed(key).take(count).collect::<SmallVec<[_; 4]>>().into_iter().rev()
    }

    /// The highest rank first.
    pub fn get_reversed(&self, key: K) -> impl Iterator<Item = Handle<V>> + use<'_, K, V> {
        self.walk(self.first(key).map(|first| self.nodes[first as usize].previous), |node| node.previous)
    }

    #[inline]
    fn first(&self, key: K) -> Option<u32> {
        let hash = self.hasher.hash_one(key);
        self.lists.find(hash, |&first| self.nodes[first as usize].hash == hash).copied()
    }

    #[inline]
    fn walk(&self, start: Option<u32>, step: fn(&Node<V>) -> u32) -> impl Iterator<Item = Handle<V>> {
        let mut cursor = start;
        std::iter::from_fn(move || {
            let node = &self.nodes[cursor? as usize];
            cursor = Some(step(node)).filter(|&next| Some(next) != start);
            Some(node.value)
        })
    }

    fn link(&mut self, hash: u64, rank: u64, value: Handle<V>, sibling: u32) -> u32 {
        let at = if self.free == NONE { self.nodes.len() as u32 } else { self.free };
        let mut node = Node { hash, rank, value, previous: at, next: at, sibling, is_first: true };
        let hash_of = |&first: &u32| self.nodes[first as usize].hash;
        match self.lists.entry(hash, |first| hash_of(first) == hash, hash_of) {
            Entry::Vacant(list) => _ = list.insert(at),
            Entry::Occupied(mut list) => {
                let first = *list.get();
                (node.next, node.is_first) = (first, false);
                for _ in 0..MAX_OVERTAKEN {
                    let before = self.nodes[node.next as usize].previous;
                    if self.nodes[before as usize].rank <= rank {
                        break;
                    }
                    node.next = before;
                    if before == first {
                        (*list.get_mut(), node.is_first, self.nodes[first as usize].is_first) =
                            (at, true, false);
                        break;
                    }
                }
                node.previous = std::mem::replace(&mut self.nodes[node.next as usize].previous, at);
                self.nodes[node.previous as usize].next = at;
            }
        }
        match self.nodes.get_mut(at as usize) {
            Some(vacant) => self.free = std::mem::replace(vacant, node).sibling,
            None => self.nodes.push(node),
        }
        at
    }
}
