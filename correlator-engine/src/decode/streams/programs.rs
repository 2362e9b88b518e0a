//! The name of each process's program, so that a gap can say whose it is, and what it has said of itself.

use compact_str::CompactString;

use crate::{
    table::{Ledger, Table},
    wire::{Digest, Event, Gap, GapReason, Pid, Time},
};

const MAX_RUNNING: usize = 16_384;
const MAX_EXITED: usize = 4096;
/// A process has a few HTTP clients. A proxy passes on the headers of any number.
const MAX_ANNOUNCEMENTS: usize = 8;

pub struct Programs {
    running: Table<Pid, CompactString>,
    /// A loss can come to light after its process has gone. These age out with no count.
    exited: Table<Pid, CompactString>,
    announcements: Table<Pid, Vec<Digest>>,
}

impl Programs {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            running: Table::new(ledger.live("program names", MAX_RUNNING)),
            exited: Table::new(ledger.recent("exited names", MAX_EXITED)),
            announcements: Table::new(ledger.recent("user agents", MAX_EXITED)),
        }
    }

    pub fn event(&mut self, event: &Event) {
        if let Event::Running { pid, .. } | Event::Exited { pid, .. } = event {
            self.announcements.remove(pid);
        }
        match *event {
            Event::Running { pid, program, .. } => self.running.insert(pid, program.name.as_str().into()),
            Event::Forked { pid, parent, .. } => {
                self.exited.remove(&pid);
                if let Some(name) = self.running.touch(&parent).cloned() {
                    self.running.insert(pid, name);
                }
            }
            Event::Exited { pid, .. } => {
                if let Some(name) = self.running.remove(&pid) {
                    self.exited.insert(pid, name);
                }
            }
            _ => {}
        }
    }

    /// Whether the process is saying this of itself for the first time.
    pub fn is_news(&mut self, pid: Pid, announcement: Digest) -> bool {
        let known = self.announcements.touch_or_default(pid);
        let is_news = known.len() < MAX_ANNOUNCEMENTS && !known.contains(&announcement);
        known.extend(is_news.then_some(announcement));
        is_news
    }

    pub fn gap(&self, reason: GapReason, time: Time, pid: Pid) -> Gap {
        let program = self.running.get(&pid).or_else(|| self.exited.get(&pid)).cloned();
        Gap { pid: Some(pid), program, ..Gap::new(reason, time) }
    }
}
