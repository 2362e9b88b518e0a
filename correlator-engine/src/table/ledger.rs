//! The caps of all tables, and the count of what each has given up.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

/// The names of tables, and how many entries each gave up.
pub type Evictions = BTreeMap<&'static str, u64>;

/// Written by one table, and read by its ledger.
#[derive(Clone, Default)]
pub struct Counter(Arc<AtomicU64>);

impl Counter {
    pub fn add(&self, count: u64) {
        self.0.store(self.0.load(Relaxed) + count, Relaxed);
    }
}

pub struct Limit {
    pub(super) cap: usize,
    pub(super) evicted: Counter,
}

impl Limit {
    /// For what can be looked up again, so that an eviction costs only time.
    pub fn cache(cap: usize) -> Self {
        Self { cap, evicted: Counter::default() }
    }
}

#[derive(Default)]
pub struct Ledger {
    overflow: Vec<(&'static str, Counter)>,
    ageing: Vec<(&'static str, Counter)>,
}

impl Ledger {
    /// For things that are in use. To give one up is an overflow, which makes a run inconclusive.
    pub fn live(&mut self, name: &'static str, cap: usize) -> Limit {
        Limit { cap, evicted: self.overflow(name) }
    }

    /// For the memory of what was seen earlier. It fills in any long run, and its oldest entries age out.
    pub fn recent(&mut self, name: &'static str, cap: usize) -> Limit {
        Limit { cap, evicted: self.ageing(name) }
    }

    /// Counts overflow at a cap that is no table's.
    pub fn overflow(&mut self, name: &'static str) -> Counter {
        self.overflow.push_mut((name, Counter::default())).1.clone()
    }

    /// Counts ageing at a cap that is no table's.
    pub fn ageing(&mut self, name: &'static str) -> Counter {
        self.ageing.push_mut((name, Counter::default())).1.clone()
    }

    pub fn overflowed(&self) -> Evictions {
        totals(&self.overflow)
    }

    pub fn aged(&self) -> Evictions {
        totals(&self.ageing)
    }
}

fn totals(counters: &[(&'static str, Counter)]) -> Evictions {
    let counts = counters.iter().map(|(name, counter)| (*name, counter.0.load(Relaxed)));
    counts.filter(|&(_, count)| count != 0).collect()
}
