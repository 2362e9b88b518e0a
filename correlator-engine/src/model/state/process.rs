//! Observed processes: what each runs, whose child it is, and how much of its traffic has been seen.

use std::{
    hash::{Hash, Hasher},
    rc::Rc,
    time::Duration,
};

use compact_str::CompactString;
use smallvec::SmallVec;
use thin_vec::ThinVec;

use super::service::Service;
use crate::{
    table::{Handle, Ledger, Table, push_recent},
    wire::{CallId, Context, Digest, HostPid, Pid, Program, Request, Time, TraceId},
};

const MAX_PROCESSES: usize = 32_768;
const MAX_ANCESTORS: usize = 16;
/// After a gap or a late attach, a process may be serving requests that we never saw for this long.
const UNSEEN_WORK: Duration = Duration::from_secs(60);

/// A host, a pid, and one start of a process with that pid. Unlike a pid, it is never used again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ProcessId {
    pub pid: HostPid,
    pub(super) handle: Handle<Process>,
}

impl Hash for ProcessId {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.handle.hash(hasher);
    }
}

pub struct Process {
    pub id: ProcessId,
    /// Absent until it has been described.
    pub program: Option<Rc<Program>>,
    pub service: Rc<Service>,
    /// The nearest last.
    pub ancestors: SmallVec<[ProcessId; 2]>,
    /// Exited processes of the same program that it may be replacing, the latest last.
    pub predecessors: ThinVec<Rc<Predecessor>>,
    pub(in crate::model) load: Load,
    /// When observation began, if the process was running by then.
    pub(in crate::model) attached: Option<Time>,
    pub(in crate::model) last_gap: Option<Time>,
    pub talks_to_model: bool,
    /// It has sent a context in another format than W3C's.
    pub(in crate::model) writes_other_formats: bool,
    pub(in crate::model) readers: Readers,
    /// Some of its calls have had to wait for spans.
    pub(in crate::model) has_waiting_calls: bool,
    /// When a model last gave it a reply that could not be read.
    pub(in crate::model) last_unread_reply: Option<Time>,
    /// How many operations it has sent with nothing to do, and how many of them wrote to memory.
    pub(in crate::model) unasked_calls: u8,
    pub(in crate::model) unasked_writes: u8,
    /// It runs its parent's program, as a pool's worker does.
    pub(in crate::model) is_copy: bool,
    /// The latest contexts with a `tracestate` that it sent, one for each trace.
    pub(in crate::model) stateful: SmallVec<[Rc<Context>; 1]>,
    /// The servers that it has called with no session.
    pub(in crate::model) sessionless: ThinVec<Digest>,
}

/// The threads that have read a process's requests.
#[derive(Clone, Copy, PartialEq)]
pub enum Readers {
    None,
    /// It may be an event loop, or serve one connection.
    One(u32),
    /// Each has had one request at a time.
    Several,
    /// One has had two at once, as an event loop does.
    Shared,
}

/// Counts what a process is serving. `serving.rs` keeps it up to date.
#[derive(Default)]
pub struct Load {
    pub major: u32,
    pub untraced: u32,
    /// How often a major work has begun beside another, and how many have begun in all.
    pub overlaps: u64,
    pub begun: u64,
    /// When a major work last began, and when one last ended.
    pub last_begun: Time,
    pub last_end: Time,
    /// The same, of those that no cancel concerned.
    pub last_finished: Option<(Time, CallId)>,
}

/// Who a process is, for naming it after it has exited too.
#[derive(Clone)]
pub struct Party {
    pub id: ProcessId,
    pub program: Option<Rc<Program>>,
    pub service: Option<Rc<Service>>,
}

impl Party {
    pub fn name(&self) -> Option<&CompactString> {
        self.program.as_ref().map(|program| &program.name)
    }
}

/// What is kept of a process that has exited.
pub struct Predecessor {
    pub pid: HostPid,
    pub parent: Pid,
    pub environment: Option<Rc<Context>>,
    /// The latest contexts with a `tracestate` that it sent.
    pub sent: SmallVec<[Rc<Context>; 1]>,
    pub(super) order: u64,
}

impl Process {
    pub fn name(&self) -> Option<&CompactString> {
        self.program.as_ref().map(|program| &program.name)
    }

    pub fn party(&self) -> Party {
        Party { id: self.id, program: self.program.clone(), service: Some(self.service.clone()) }
    }

    /// The well-formed context in its environment.
    pub fn environment(&self) -> Option<&Rc<Context>> {
        self.program.as_ref()?.context.as_ref().filter(|context| context.parent.is_some())
    }

    /// The same, if it is in this trace.
    pub fn environment_in(&self, trace: TraceId) -> Option<&Rc<Context>> {
        self.environment().filter(|given| given.trace() == Some(trace))
    }

    /// Itself, then its ancestors from the nearest.
    pub fn lineage(&self) -> impl Iterator<Item = ProcessId> {
        std::iter::once(self.id).chain(self.ancestors.iter().rev().copied())
    }

    /// It is serving something that may explain what it sends.
    pub fn is_busy(&self) -> bool {
        self.load.major != 0
    }

    /// Whether the request has a context that the process is expected to continue.
    pub fn is_bound_by(&self, request: &Request) -> bool {
        request.offers().any(|(_, context)| self.writes_other_formats || !context.may_be_front_ends())
    }

    pub fn has_served(&self) -> bool {
        self.load.last_begun != Time::default()
    }

    pub fn was_seen_from_start(&self) -> bool {
        self.attached.is_none()
    }

    pub fn had_recent_gap(&self, now: Time) -> bool {
        self.last_gap.is_some_and(|gap| now < gap + UNSEEN_WORK)
    }

    pub fn had_gap_since(&self, time: Time) -> bool {
        self.last_gap.is_some_and(|gap| time <= gap)
    }

    /// Whether an absence in what it was seen to receive means anything.
    pub fn is_fully_seen(&self, now: Time) -> bool {
        !self.had_recent_gap(now) && self.attached.is_none_or(|attached| attached + UNSEEN_WORK <= now)
    }

    /// The ancestors of its children.
    pub(in crate::model) fn ancestry(&self) -> SmallVec<[ProcessId; 2]> {
        let mut ancestors = self.ancestors.clone();
        push_recent(&mut ancestors, MAX_ANCESTORS, self.id);
        ancestors
    }
}

pub struct Processes(pub(in crate::model) Table<HostPid, Process>);

impl Processes {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self(Table::new(ledger.live("processes", MAX_PROCESSES)))
    }

    /// Absent once it has exited.
    pub fn get(&self, id: ProcessId) -> Option<&Process> {
        self.0.at(id.handle)
    }

    pub fn party(&self, id: ProcessId) -> Party {
        self.get(id).map_or(Party { id, program: None, service: None }, Process::party)
    }

    /// The one that has this pid now.
    pub fn with_pid(&self, pid: HostPid) -> Option<&Process> {
        self.0.get(&pid)
    }

    pub(in crate::model) fn get_mut(&mut self, id: ProcessId) -> Option<&mut Process> {
        self.0.at_mut(id.handle)
    }

    /// One that is not known yet ran before it was observed. `evicted` is told of one that had to make room.
    pub(in crate::model) fn enter(
        &mut self,
        pid: HostPid,
        now: Time,
        evicted: impl FnOnce(ProcessId),
    ) -> &mut Process {
        let found = |handle| Process {
            id: ProcessId { pid, handle },
            program: None,
            service: Rc::default(),
            ancestors: SmallVec::new(),
            predecessors: ThinVec::new(),
            load: Load::default(),
            attached: Some(now),
            last_gap: None,
            talks_to_model: false,
            writes_other_formats: false,
            readers: Readers::None,
            has_waiting_calls: false,
            last_unread_reply: None,
            unasked_calls: 0,
            unasked_writes: 0,
            is_copy: false,
            stateful: SmallVec::new(),
            sessionless: ThinVec::new(),
        };
        self.0.enter(pid, found, |_, process| evicted(process.id)).1
    }
}
