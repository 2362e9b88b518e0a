//! Keeps one `Place` for each cgroup, so that a name which comes late reaches all that ran there, in a replay too.

use std::rc::{Rc, Weak};

use crate::{
    table::{Ledger, Table},
    wire::{Host, Place},
};

const MAX_PLACES: usize = 8192;

pub struct Places {
    hasher: ahash::RandomState,
    /// By host and path.
    known: Table<u64, Weak<Place>>,
}

impl Places {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self { hasher: Default::default(), known: Table::new(ledger.recent("places", MAX_PLACES)) }
    }

    /// The one that is in use for this cgroup, which learns the names of `given`.
    pub fn unify(&mut self, host: Host, given: Rc<Place>) -> Rc<Place> {
        let slot = self.known.touch_or_default(self.hasher.hash_one((host, &given.cgroup)));
        match slot.upgrade() {
            Some(known) if Rc::ptr_eq(&known, &given) => known,
            Some(known) => {
                known.learn(&given.names.borrow());
                known
            }
            None => {
                *slot = Rc::downgrade(&given);
                given
            }
        }
    }
}
