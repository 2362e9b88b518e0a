//! All the calls of each finding, for the report. A finding's own record names only the first few.

use std::{collections::BTreeSet, ops::RangeInclusive};

use crate::{
    table::{Counter, Ledger},
    wire::CallId,
};

/// More than a report of the default size holds. Those of the oldest finding give way.
const MAX_LISTED: usize = 1 << 19;

pub struct CallLists {
    /// Each with the serial number of its finding. Absent if nobody will ask.
    entries: Option<BTreeSet<(u64, CallId)>>,
    aged: Counter,
}

impl CallLists {
    pub fn new(is_wanted: bool, ledger: &mut Ledger) -> Self {
        Self { entries: is_wanted.then(BTreeSet::new), aged: ledger.ageing("listed calls") }
    }

    pub fn add(&mut self, finding: u64, calls: impl IntoIterator<Item = CallId>) {
        let Some(entries) = &mut self.entries else { return };
        entries.extend(calls.into_iter().map(|call| (finding, call)));
        while entries.len() > MAX_LISTED {
            entries.pop_first();
            self.aged.add(1);
        }
    }

    pub fn remove(&mut self, finding: u64, call: CallId) {
        self.entries.iter_mut().for_each(|entries| _ = entries.remove(&(finding, call)));
    }

    pub fn take(&mut self, finding: u64) -> Vec<CallId> {
        let taken = self.entries.iter_mut().flat_map(|entries| entries.extract_if(all_of(finding), |_| true));
        taken.map(|(_, call)| call).collect()
    }
}

fn all_of(finding: u64) -> RangeInclusive<(u64, CallId)> {
    (finding, CallId(0))..=(finding, CallId(u64::MAX))
}
