//! The items that Realtime's clients have sent ahead of their prompts.
//!
//! A prompt may never follow, so they take nothing from the reassembly budget, and the oldest make room.

use crate::{
    table::{Limit, Table},
    wire::StreamId,
};

const MAX_CONNECTIONS: usize = 4096;
const MAX_EACH: usize = 256 << 10;
const MAX_TOTAL: usize = 8 << 20;

pub struct WaitingItems {
    /// Each item has a comma after it.
    lists: Table<StreamId, Vec<u8>>,
    total: usize,
}

impl WaitingItems {
    pub fn new() -> Self {
        Self { lists: Table::new(Limit::cache(MAX_CONNECTIONS)), total: 0 }
    }

    pub fn has(&self, stream: StreamId) -> bool {
        self.lists.get(&stream).is_some()
    }

    /// Returns whether there was room for it.
    pub fn add(&mut self, stream: StreamId, item: &[u8]) -> bool {
        let mut list = self.take(stream).unwrap_or_default();
        let has_room = list.len() + item.len() < MAX_EACH;
        if has_room {
            list.extend(item.iter().chain(b","));
        }
        self.total += list.capacity();
        self.total -= self.lists.make_room().map_or(0, |(_, oldest)| oldest.capacity());
        while let Some((_, oldest)) = self.lists.pop_if(|_| self.total > MAX_TOTAL) {
            self.total -= oldest.capacity();
        }
        self.lists.insert(stream, list);
        has_room
    }

    pub fn take(&mut self, stream: StreamId) -> Option<Vec<u8>> {
        self.lists.remove(&stream).inspect(|list| self.total -= list.capacity())
    }
}
