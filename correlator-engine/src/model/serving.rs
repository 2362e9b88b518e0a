//! The requests and turns that one process is serving.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use smallvec::SmallVec;

use super::{Call, TaskKey};
use crate::{
    table::push_recent,
    wire::{CallId, Context, Digest, Direction, Parent, Request, Role, SpanId, TraceId},
};

/// With more requests than this open in one trace, a rule looks only at the oldest.
pub const MAX_CONSULTED: usize = 256;
/// Sends are credited to at most this many works; the rules that ask need a work to be alone.
const MAX_CREDITED: usize = 4;
const MAX_NOTED: usize = 32;

/// A request from its reading to its reply. If it starts a turn of a task, until that turn ends.
pub struct Work {
    pub call: CallId,
    pub request: Rc<Request>,
    pub task: Option<TaskKey>,
    /// An untraced fetch, or a server's question to this client: neither explains what else the process sends.
    pub is_minor: bool,
    /// Counts the process's works that are not minor.
    pub ordinal: u64,
    /// Whether no other work overlapped it. Known once it has ended.
    pub was_alone: bool,
    /// The servers that were sent something in its trace meanwhile, and the parent ids that were used.
    pub reached: SmallVec<[Digest; 1]>,
    pub sent: SmallVec<[SpanId; 2]>,
    pub(super) is_request_open: bool,
    pub(super) is_task_active: bool,
    overlaps_before: u64,
}

impl Work {
    pub fn parent(&self) -> Option<Parent> {
        self.request.carriers().next().map(|(parent, _)| parent)
    }

    pub fn has_reached(&self, server: Digest) -> bool {
        self.reached.len() == MAX_NOTED || self.reached.contains(&server)
    }
}

#[derive(Default)]
pub struct Serving {
    /// Boxed, since each process keeps a node with room for eleven.
    works: BTreeMap<CallId, Box<Work>>,
    by_trace: BTreeSet<(TraceId, CallId)>,
    major: u32,
    untraced: u32,
    overlaps: u64,
    ordinal: u64,
}

impl Serving {
    pub fn is_busy(&self) -> bool {
        self.major != 0
    }

    pub fn is_all_traced(&self) -> bool {
        self.untraced == 0
    }

    pub fn has(&self, trace: TraceId) -> bool {
        self.within(trace).next().is_some()
    }

    pub fn get(&self, call: CallId) -> Option<&Work> {
        self.works.get(&call).map(AsRef::as_ref)
    }

    /// Oldest first.
    pub fn all(&self) -> impl DoubleEndedIterator<Item = &Work> {
        self.works.values().map(AsRef::as_ref)
    }

    /// The one thing that it is busy with, if there is just one.
    pub fn only(&self) -> Option<&Work> {
        (self.major == 1).then(|| self.all().find(|work| !work.is_minor))?
    }

    pub fn within(&self, trace: TraceId) -> impl Iterator<Item = &Work> {
        self.by_trace
            .range((trace, CallId(0))..=(trace, CallId(u64::MAX)))
            .filter_map(|(_, call)| self.get(*call))
    }

    /// The contexts with which the works in a trace arrived.
    pub fn inbound(&self, trace: TraceId) -> impl Iterator<Item = &Rc<Context>> {
        let carriers = self.within(trace).take(MAX_CONSULTED).flat_map(|work| work.request.carriers());
        carriers.filter(move |(parent, _)| parent.trace == trace).map(|(_, context)| context)
    }

    /// Whether sending this parent would just pass on that of a request being served.
    pub fn passes_on(&self, parent: Parent) -> bool {
        self.inbound(parent.trace).any(|context| context.parent == Some(parent))
    }

    pub(super) fn begin_request(&mut self, call: &Call) {
        let is_traced = call.request.traces().next().is_some();
        let is_minor =
            call.direction == Direction::ToClient || (call.request.role == Role::Fetch && !is_traced);
        self.begin(call.id, &call.request, call.task, is_minor).is_request_open = true;
    }

    pub(super) fn begin(
        &mut self,
        call: CallId,
        request: &Rc<Request>,
        task: Option<TaskKey>,
        is_minor: bool,
    ) -> &mut Work {
        self.works.entry(call).or_insert_with(|| {
            let overlaps_before = self.overlaps;
            if !is_minor {
                self.overlaps += u64::from(self.major != 0);
                self.major += 1;
                self.ordinal += 1;
            }
            self.untraced += u32::from(request.traces().next().is_none());
            self.by_trace.extend(request.traces().map(|trace| (trace, call)));
            Box::new(Work {
                call,
                request: request.clone(),
                task,
                is_minor,
                ordinal: self.ordinal,
                was_alone: false,
                reached: SmallVec::new(),
                sent: SmallVec::new(),
                is_request_open: false,
                is_task_active: false,
                overlaps_before,
            })
        })
    }

    /// Returns the work if the change has ended it.
    pub(super) fn update(&mut self, call: CallId, change: impl FnOnce(&mut Work)) -> Option<Box<Work>> {
        let work = self.works.get_mut(&call)?;
        change(work);
        if work.is_request_open || work.is_task_active {
            return None;
        }
        let mut work = self.works.remove(&call)?;
        self.major -= u32::from(!work.is_minor);
        self.untraced -= u32::from(work.request.traces().next().is_none());
        for trace in work.request.traces() {
            self.by_trace.remove(&(trace, call));
        }
        work.was_alone = !work.is_minor && work.overlaps_before == self.overlaps;
        Some(work)
    }

    /// After a gap, any of them may have been answered.
    pub(super) fn forget(&mut self) {
        *self = Self { ordinal: self.ordinal + 1, ..Self::default() };
    }

    pub(super) fn credit(&mut self, parent: Parent, call: &Call) {
        let range = (parent.trace, CallId(0))..=(parent.trace, CallId(u64::MAX));
        for (_, id) in self.by_trace.range(range).take(MAX_CREDITED) {
            let Some(work) = self.works.get_mut(id) else { continue };
            if !work.has_reached(call.server) {
                work.reached.push(call.server);
            }
            if call.is_operation() && !work.sent.contains(&parent.span) {
                push_recent(&mut work.sent, MAX_NOTED, parent.span);
            }
        }
    }
}
