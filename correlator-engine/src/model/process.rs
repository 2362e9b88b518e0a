//! Observed processes: what each runs, whose child it is, and how much of its traffic has been seen.

use std::{rc::Rc, time::Duration};

use compact_str::CompactString;
use smallvec::SmallVec;

use super::{Opener, Predecessor, serving::Serving, step::SessionKey};
use crate::{
    table::push_recent,
    wire::{Context, Pid, Program, Time, TraceId},
};

/// After a gap or a late attach, a process may be serving requests that we never saw for this long.
pub const UNSEEN_WORK: Duration = Duration::from_secs(60);
const MAX_ANCESTORS: usize = 16;

/// Unlike a pid, never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProcessId {
    pub pid: Pid,
    pub(super) serial: u64,
}

pub struct Process {
    pub id: ProcessId,
    /// Absent until it has been described.
    pub program: Option<Rc<Program>>,
    /// The nearest last.
    pub ancestors: SmallVec<[ProcessId; 2]>,
    /// Exited processes of the same program that it may be replacing, the latest last.
    pub predecessors: Vec<Rc<Predecessor>>,
    pub serving: Serving,
    /// When observation began, if the process was running by then.
    pub(super) attached: Option<Time>,
    pub(super) last_gap: Option<Time>,
    /// It runs its parent's program, as a pool's worker does.
    pub(super) is_copy: bool,
    /// The latest contexts with a `tracestate` that it sent, one for each trace.
    pub(super) stateful: SmallVec<[Rc<Context>; 1]>,
    pub(super) sessionless: Vec<SessionKey>,
}

impl Process {
    pub(super) fn found(id: ProcessId, time: Time) -> Self {
        Self {
            id,
            program: None,
            ancestors: SmallVec::new(),
            predecessors: Vec::new(),
            serving: Serving::default(),
            attached: Some(time),
            last_gap: None,
            is_copy: false,
            stateful: SmallVec::new(),
            sessionless: Vec::new(),
        }
    }

    pub(super) fn descend_from(&mut self, parent: &Self) {
        self.ancestors = parent.ancestors.clone();
        push_recent(&mut self.ancestors, MAX_ANCESTORS, parent.id);
    }

    pub fn name(&self) -> Option<&CompactString> {
        self.program.as_ref().map(|program| &program.name)
    }

    /// The well-formed context in its environment.
    pub fn environment(&self) -> Option<&Rc<Context>> {
        self.program.as_ref()?.context.as_ref().filter(|context| context.parent.is_some())
    }

    /// Itself, then its ancestors from the nearest.
    pub fn lineage(&self) -> impl Iterator<Item = ProcessId> {
        std::iter::once(self.id).chain(self.ancestors.iter().rev().copied())
    }

    pub fn was_seen_from_start(&self) -> bool {
        self.attached.is_none()
    }

    pub fn had_recent_gap(&self, now: Time) -> bool {
        self.last_gap.is_some_and(|gap| now < gap + UNSEEN_WORK)
    }

    /// Whether an absence in what it was seen to receive means anything.
    pub fn is_fully_seen(&self, now: Time) -> bool {
        !self.had_recent_gap(now) && self.attached.is_none_or(|attached| attached + UNSEEN_WORK <= now)
    }

    /// Whether it may still be serving the request for which it sent this opener.
    pub fn is_still_on(&self, opener: &Opener, trace: TraceId, now: Time) -> bool {
        // Of several that it was serving in the trace, any may be the one.
        let oldest = self.serving.within(trace).next().filter(|_| opener.work.is_some());
        oldest.is_some_and(|work| work.call < opener.call) || self.had_recent_gap(now)
    }

    /// It is serving something, but nothing in this trace.
    pub fn is_stale(&self, trace: TraceId, now: Time) -> bool {
        self.serving.is_busy() && !self.serving.has(trace) && !self.had_recent_gap(now)
    }
}

impl std::fmt::Display for Process {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} (pid {})", self.name().map_or("process", CompactString::as_str), self.id.pid)
    }
}
