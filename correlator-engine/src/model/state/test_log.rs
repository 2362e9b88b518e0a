//! Which tests were running when, as their runners have said.

use std::{collections::VecDeque, time::Duration};

use compact_str::CompactString;

use super::process::{Process, ProcessId};
use crate::{
    table::{Counter, Ledger, only},
    wire::Time,
};

const MAX_MARKERS: usize = 4096;
/// Enough to reach the present test of each of a runner's workers.
const MAX_SEARCHED: usize = 256;
/// A process that sends one marker and exits within this time has spoken for its parent, as `echo` does for a shell.
const MESSENGER_LIFE: Duration = Duration::from_secs(1);

struct Marker {
    runner: ProcessId,
    since: Time,
    test: Option<CompactString>,
}

pub struct TestLog {
    markers: VecDeque<Marker>,
    aged: Counter,
}

impl TestLog {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self { markers: VecDeque::new(), aged: ledger.ageing("test markers") }
    }

    pub(in crate::model) fn mark(&mut self, runner: ProcessId, since: Time, test: Option<CompactString>) {
        if self.markers.len() == MAX_MARKERS {
            self.markers.pop_front();
            self.aged.add(1);
        }
        self.markers.push_back(Marker { runner, since, test });
    }

    pub(in crate::model) fn note_exit(&mut self, process: &Process, now: Time) {
        let recent = self.markers.iter_mut().rev().take(MAX_SEARCHED);
        let mut own = recent.filter(|marker| marker.runner == process.id);
        let Some(last) = own.next() else { return };
        match process.ancestors.last() {
            Some(&parent) if own.next().is_none() && now < last.since + MESSENGER_LIFE => {
                last.runner = parent;
            }
            _ => self.mark(process.id, now, None),
        }
    }

    /// The test of the process or of an ancestor. One that no runner started has the only test that was running.
    pub fn running(&self, process: Option<&Process>, time: Time) -> Option<&CompactString> {
        let end = self.markers.partition_point(|marker| marker.since <= time);
        let latest = || self.markers.range(..end).rev().take(MAX_SEARCHED);
        let is_own = |marker: &&Marker| process.is_some_and(|it| it.lineage().any(|id| id == marker.runner));
        if let Some(marker) = latest().find(is_own) {
            return marker.test.as_ref();
        }
        let mut runners = ahash::HashSet::default();
        only(
            latest().filter(|marker| runners.insert(marker.runner)).filter_map(|marker| marker.test.as_ref()),
        )
    }
}
