//! Which process replaces which: the same program and arguments, under the same parent or cgroup.

use std::rc::Rc;

use smallvec::SmallVec;

use super::process::{Predecessor, Process};
use crate::{
    table::{Ledger, Table, push_recent},
    wire::{Digest, Host, HostPid, Program},
};

/// How many programs' exits are remembered, and how many exits of each.
const MAX_PROGRAMS: usize = 8192;
const MAX_EXITS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Family {
    Parent(HostPid),
    Cgroup(u64),
}

pub struct Succession {
    exits: Table<(Digest, Family), SmallVec<[Rc<Predecessor>; 1]>>,
    order: u64,
}

impl Succession {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self { exits: Table::new(ledger.recent("exited programs", MAX_PROGRAMS)), order: 0 }
    }

    pub fn note_exit(&mut self, process: &Process) {
        let (Some(program), false) = (&process.program, process.is_copy) else { return };
        let environment = if program.is_complete { process.environment().cloned() } else { None };
        if environment.is_none() && process.stateful.is_empty() {
            return;
        }
        self.order += 1;
        let exited = Rc::new(Predecessor {
            pid: process.id.pid,
            parent: program.parent,
            environment,
            sent: process.stateful.clone(),
            order: self.order,
        });
        for key in keys(process.id.pid.host, program) {
            push_recent(self.exits.touch_or_default(key), MAX_EXITS, exited.clone());
        }
    }

    /// The latest last.
    pub fn predecessors(&self, host: Host, program: &Program) -> Vec<Rc<Predecessor>> {
        let mut found: Vec<_> =
            keys(host, program).filter_map(|key| self.exits.get(&key)).flatten().cloned().collect();
        found.sort_by_key(|predecessor| predecessor.order);
        found.dedup_by_key(|predecessor| predecessor.order);
        found
    }
}

fn keys(host: Host, program: &Program) -> impl Iterator<Item = (Digest, Family)> {
    let cgroup = (program.cgroup != 0).then_some(Family::Cgroup(program.cgroup));
    cgroup
        .into_iter()
        .chain([Family::Parent(host.pid(program.parent))])
        .map(|family| (program.command, family))
}
