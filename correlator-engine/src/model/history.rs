//! The latest calls, kept for the spans that come after them.

use std::collections::{BTreeSet, VecDeque};

use smallvec::SmallVec;

use super::Call;
use crate::{
    table::{Table, push_recent},
    wire::{CallId, CallName, Parent, Time},
};

/// Five seconds, which is how long SDKs batch spans, at 3,000 calls a second.
const MAX_CALLS: usize = 16_384;
/// How many calls of one parent are found again.
const MAX_ALIKE: usize = 32;
/// How many calls of one name, just before a moment, are found again. Many clients use the same few ids.
const MAX_NAMESAKES: usize = 256;

type Places = SmallVec<[u64; 1]>;
type OpenCalls = ahash::HashMap<CallId, Call>;

struct Entry {
    id: CallId,
    opened: Time,
    ended: Option<(Call, Time)>,
}

#[derive(Clone, Copy)]
pub struct PastCall<'a> {
    pub call: &'a Call,
    /// The end of time, while it is open.
    pub ended: Time,
}

/// Most targets export no span, so nothing is indexed until one comes.
pub struct History {
    entries: VecDeque<Entry>,
    /// The place of the first entry, counted over all there ever were.
    first: u64,
    indexed: u64,
    by_parent: Table<Parent, Places>,
    /// The hash of a name, and a place.
    by_name: BTreeSet<(u64, u64)>,
    hasher: ahash::RandomState,
    /// Calls that left before any span could be compared with them.
    pub missed: u64,
    /// Spans of calls that came after those calls had left.
    pub late_spans: u64,
}

impl History {
    pub fn new() -> Self {
        Self {
            entries: VecDeque::new(),
            first: 0,
            indexed: 0,
            by_parent: Table::new("calls by parent", 2 * MAX_CALLS),
            by_name: BTreeSet::new(),
            hasher: Default::default(),
            missed: 0,
            late_spans: 0,
        }
    }

    /// Returns the call's place.
    pub fn open(&mut self, id: CallId, opened: Time) -> u64 {
        if self.entries.len() == MAX_CALLS {
            self.entries.pop_front();
            self.first += 1;
        }
        self.entries.push_back(Entry { id, opened, ended: None });
        self.first + self.entries.len() as u64 - 1
    }

    pub fn close(&mut self, call: Call, ended: Time) {
        let index = call.place.and_then(|place| place.checked_sub(self.first));
        if let Some(entry) = index.and_then(|index| self.entries.get_mut(index as usize)) {
            entry.ended = Some((call, ended));
        }
    }

    pub fn index(&mut self, open: &OpenCalls) {
        let end = self.first + self.entries.len() as u64;
        self.missed += self.first.saturating_sub(self.indexed);
        for place in std::mem::replace(&mut self.indexed, end).max(self.first)..end {
            let Some(request) = self.at(place, open).map(|past| past.call.request.clone()) else { continue };
            for (parent, _) in request.carriers() {
                let places = self.by_parent.touch_or_default(parent);
                if places.last() != Some(&place) {
                    push_recent(places, MAX_ALIKE, place);
                }
            }
            self.by_name.extend(CallName::all_of(&request).map(|name| (self.hasher.hash_one(name), place)));
        }
        if self.by_name.len() > 4 * MAX_CALLS {
            self.by_name.retain(|&(_, place)| place >= self.first);
        }
    }

    /// Whether calls that were opened since then have been forgotten.
    pub fn has_lost_since(&self, time: Time) -> bool {
        self.first > 0 && self.entries.front().is_some_and(|entry| time <= entry.opened)
    }

    pub fn carrying<'a>(&'a self, parent: Parent, open: &'a OpenCalls) -> impl Iterator<Item = PastCall<'a>> {
        self.by_parent.get(&parent).into_iter().flatten().filter_map(|&place| self.at(place, open))
    }

    /// Those opened by `until`, the latest first.
    pub fn named<'a>(
        &'a self,
        name: &CallName,
        until: Time,
        open: &'a OpenCalls,
    ) -> impl Iterator<Item = PastCall<'a>> + use<'a> {
        let (name, end) = (self.hasher.hash_one(name), self.first + self.count_until(until) as u64);
        let places = self.by_name.range((name, self.first)..(name, end)).rev().take(MAX_NAMESAKES);
        places.filter_map(|&(_, place)| self.at(place, open))
    }

    /// The earliest first.
    pub fn between<'a>(
        &'a self,
        from: Time,
        until: Time,
        open: &'a OpenCalls,
    ) -> impl DoubleEndedIterator<Item = PastCall<'a>> {
        let first = self.entries.partition_point(|entry| entry.opened < from);
        self.entries.range(first..self.count_until(until).max(first)).filter_map(|entry| entry.call(open))
    }

    fn count_until(&self, until: Time) -> usize {
        self.entries.partition_point(|entry| entry.opened <= until)
    }

    fn at<'a>(&'a self, place: u64, open: &'a OpenCalls) -> Option<PastCall<'a>> {
        self.entries.get(place.checked_sub(self.first)? as usize)?.call(open)
    }
}

impl Entry {
    fn call<'a>(&'a self, open: &'a OpenCalls) -> Option<PastCall<'a>> {
        match &self.ended {
            Some((call, ended)) => Some(PastCall { call, ended: *ended }),
            None => Some(PastCall { call: open.get(&self.id)?, ended: Time::END }),
        }
    }
}
