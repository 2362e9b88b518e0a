//! Which process replaces which: the same program and arguments, under the same parent or cgroup.

use std::rc::Rc;

use smallvec::SmallVec;

use super::Process;
use crate::{
    table::{Table, push_recent},
    wire::{Context, Digest, Pid, Program},
};

/// How many programs' exits are remembered, and how many exits of each.
const MAX_PROGRAMS: usize = 8192;
const MAX_EXITS: usize = 16;

pub struct Predecessor {
    pub pid: Pid,
    pub parent: Pid,
    pub environment: Option<Rc<Context>>,
    /// The latest contexts with a `tracestate` that it sent.
    pub sent: SmallVec<[Rc<Context>; 1]>,
    order: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Family {
    Parent(Pid),
    Cgroup(u64),
}

pub struct Succession {
    exits: Table<(Digest, Family), SmallVec<[Rc<Predecessor>; 1]>>,
    order: u64,
}

impl Succession {
    pub fn new() -> Self {
        Self { exits: Table::new("exited programs", MAX_PROGRAMS), order: 0 }
    }

    pub fn note_exit(&mut self, process: &Process) {
        let Some(program) = process.program.as_ref().filter(|_| !process.is_copy) else { return };
        let environment = process.environment().filter(|_| program.is_complete).cloned();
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
        for key in keys(program) {
            push_recent(self.exits.touch_or_default(key), MAX_EXITS, exited.clone());
        }
    }

    /// The latest last.
    pub fn predecessors(&self, program: &Program) -> Vec<Rc<Predecessor>> {
        let mut found: Vec<_> =
            keys(program).filter_map(|key| self.exits.get(&key)).flatten().cloned().collect();
        found.sort_by_key(|predecessor| predecessor.order);
        found.dedup_by_key(|predecessor| predecessor.order);
        found
    }
}

fn keys(program: &Program) -> impl Iterator<Item = (Digest, Family)> {
    let cgroup = (program.cgroup != 0).then_some(Family::Cgroup(program.cgroup));
    cgroup.into_iter().chain([Family::Parent(program.parent)]).map(|family| (program.command, family))
}
