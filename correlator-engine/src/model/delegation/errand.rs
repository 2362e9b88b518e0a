//! What is remembered of errands, of their cancels, and of whose each call is.

use std::{
    collections::{BTreeMap, VecDeque},
    rc::Rc,
    time::Duration,
};

use compact_str::CompactString;
use smallvec::SmallVec;
use thin_vec::ThinVec;

use crate::{
    model::state::{
        call::Call,
        process::{Party, ProcessId},
        task::TaskKey,
    },
    record::Lifecycle,
    table::{Attached, Counter, Handle, Index, Ledger, Links, Table},
    wire::{CallId, Protocol, Request, Time, TraceId},
};

/// As many as there can be open calls and tasks.
const MAX_RUNNING: usize = 49_152;
const MAX_ENDED: usize = 4096;
/// How long an agent may take to pass a cancel on.
pub const FORWARDING: Duration = Duration::from_secs(1);
/// What has not come after this long is taken not to come: the answer to a cancelled call, or the report of a cancel.
pub const SETTLING: Duration = Duration::from_secs(10);

pub struct Errand {
    pub handle: Handle<Errand>,
    pub call: CallId,
    pub sent: Handle<Call>,
    pub request: Rc<Request>,
    pub worker: Option<Party>,
    pub began: Time,
    /// The thread that read it.
    pub(super) thread: Option<u32>,
    /// The task of which it is a turn.
    pub task: Option<(TaskKey, CompactString)>,
    pub owner: Option<Owner>,
    /// The one of its owners that was being cancelled when its sender hung up on it.
    pub(super) hung_up_for: Option<Handle<Errand>>,
    /// Until when its sender can be said to wait for the outcome. Absent if that has not shown any interest.
    pub(super) awaited_until: Option<Time>,
    /// The latest calls that may be for it, since it was threatened.
    pub(super) late_calls: ThinVec<Handle<Call>>,
    /// When its task was last reported to be at work, once it is threatened.
    pub last_at_work: Time,
    /// When its work came to an end by itself.
    pub finished: Option<Time>,
    pub cancel: Option<Box<Cancel>>,
    /// When a cancel was first asked for and not refused, of it or of anything that it may be for.
    pub(super) threatened: Option<Time>,
    /// How many memory writes have been taken for its own only because its worker had nothing else to do.
    pub guessed_writes: u8,
    /// Its worker has made one such write after each of several cancels in a row.
    pub is_in_pattern: bool,
    pub(super) links: Links,
}

#[derive(Clone)]
pub struct Cancel {
    pub asked: Time,
    /// Absent if it was a notification or a hang-up, or if only its effect was seen.
    pub request: Option<(CallId, Rc<Request>)>,
    /// To that request or, if there was none, to the cancelled call.
    pub answer: Option<(Time, Answer)>,
    /// From when the errand has counted as cancelled.
    pub effective: Option<Time>,
}

impl Cancel {
    pub fn is_refused(&self) -> bool {
        self.effective.is_none() && self.answer.is_some_and(|(_, answer)| answer == Answer::Error)
    }

    /// Whether its request was answered with success.
    pub fn is_accepted(&self) -> bool {
        self.request.is_some() && self.answer.is_some_and(|(_, answer)| answer == Answer::Success)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Success,
    Error,
}

/// The errands that a call may be for.
#[derive(Clone)]
pub struct Owner {
    /// The likeliest last.
    pub(super) errands: SmallVec<[Handle<Errand>; 2]>,
    pub tie: Tie,
    pub rival: Option<Rival>,
    /// Requests that did not bring the call's words, and may know them all the same: a retry can be "once more".
    /// Each is a rival until it has had a call of its own, or has been called off too.
    pub(super) others: Box<[CallId]>,
}

impl Owner {
    pub(super) fn only(errand: Handle<Errand>, tie: Tie) -> Self {
        Self { errands: [errand].into_iter().collect(), tie, rival: None, others: Box::default() }
    }
}

/// What ties a call to its errand, the surest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tie {
    /// A firm cause.
    Cause,
    /// The call's parent is the errand's own, or a span below that.
    Ancestry,
    /// The call or its prompt has words that only the errand brought.
    Words,
    /// Its worker has no other in the call's trace.
    Trace,
    /// Its worker has no other at all, and has never worked unasked.
    Alone,
    /// The same, of a worker that has. Or the thread that read the errand sent the call.
    Guess,
}

/// Other work that may explain a call as well, by when it came.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rival {
    /// There may be some, in a gap or from before the attach.
    Unseen,
    Earlier,
    Later,
}

impl Errand {
    /// Whether it is, or may turn out to be, a task.
    pub fn is_task(&self) -> bool {
        self.task.is_some() || self.request.protocol == Protocol::A2a
    }

    pub fn lifecycle(&self) -> Lifecycle {
        self.task.as_ref().map_or(Lifecycle::Call(self.call), |(_, id)| Lifecycle::Task(id.clone()))
    }

    pub(super) fn worker_id(&self) -> Option<ProcessId> {
        self.worker.as_ref().map(|worker| worker.id)
    }

    pub(super) fn task_key(&self) -> Option<TaskKey> {
        self.task.as_ref().map(|&(key, _)| key)
    }

    /// Whether a cancel came while it was at work.
    pub(super) fn is_threatened(&self) -> bool {
        self.threatened.is_some_and(|threatened| self.finished.is_none_or(|finished| threatened < finished))
    }
}

#[derive(Hash)]
pub(super) enum Key {
    /// The errands that may be for this one.
    Owner(Handle<Errand>),
    /// Tasks, and whatever else is threatened.
    Trace(ProcessId, TraceId),
    Threatened(ProcessId),
}

/// What waits to be shown to the rules.
#[derive(Clone, Copy)]
pub(super) enum Due {
    Call(Handle<Call>),
    Abandoned(Handle<Errand>),
}

pub struct Errands {
    /// Those that have ended are set aside.
    pub(super) all: Table<CallId, Errand>,
    pub(super) index: Index<Key, Errand>,
    pub(super) owners: Attached<Call, Owner>,
    /// Until there has been a cancel, most of the work can be spared.
    pub(super) has_threats: bool,
    /// Other hosts may know of cancels, so it cannot be spared for a write.
    pub(in crate::model) is_joined: bool,
    /// The latest calls that may be for threatened errands, of which spans may tell more.
    pub(super) watched: VecDeque<Handle<Call>>,
    pub(super) unwatched: Counter,
    /// More is known of these, so the late calls below them are to be shown to the rules again.
    pub(super) news: Vec<Handle<Errand>>,
    pub(super) due: BTreeMap<(Time, CallId), Due>,
}

impl Errands {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            all: Table::with_side(
                ledger.live("errands in progress", MAX_RUNNING),
                ledger.recent("past errands", MAX_ENDED),
            ),
            index: Index::default(),
            owners: Attached::default(),
            has_threats: false,
            is_joined: false,
            watched: VecDeque::new(),
            unwatched: ledger.ageing("calls after cancels"),
            news: Vec::new(),
            due: BTreeMap::new(),
        }
    }

    /// Whether the call may be for an errand that a cancel concerns.
    #[inline]
    pub fn may_be_late(&self, call: &Call) -> bool {
        self.has_threats && self.owners.get(call.handle).and_then(|owner| self.threat_to(owner)).is_some()
    }

    #[inline]
    pub(in crate::model) fn next_due(&self) -> Option<Time> {
        self.due.first_key_value().map(|(&(time, _), _)| time)
    }

    /// When any of these errands was first threatened.
    pub(super) fn threat_to(&self, owner: &Owner) -> Option<Time> {
        self.of(owner).filter_map(|errand| errand.threatened).min()
    }

    pub(super) fn of<'a>(&'a self, owner: &Owner) -> impl DoubleEndedIterator<Item = &'a Errand> {
        owner.errands.iter().filter_map(|&errand| self.all.at(errand))
    }

    /// The latest first.
    pub(super) fn listed(&self, key: Key) -> impl Iterator<Item = &Errand> {
        self.index.get_reversed(key).filter_map(|errand| self.all.at(errand))
    }

    pub(super) fn insert(
        &mut self,
        call: CallId,
        make: impl FnOnce(Handle<Errand>) -> Errand,
    ) -> Handle<Errand> {
        if let Some((_, mut evicted)) = self.all.make_room() {
            self.index.remove(&mut evicted.links);
        }
        self.all.enter(call, make, |_, _| {}).0
    }

    /// Lists an errand under all that it is looked for by, after any of that has changed.
    pub(super) fn file(&mut self, handle: Handle<Errand>) {
        let Some(errand) = self.all.at_mut(handle) else { return };
        let mut keys: SmallVec<[_; 4]> =
            errand.owner.iter().flat_map(|owner| &owner.errands).map(|&owner| Key::Owner(owner)).collect();
        if let Some(worker) = errand.worker_id() {
            if errand.is_task() || errand.is_threatened() {
                keys.extend(
                    errand.request.offered_traces().into_iter().map(|trace| Key::Trace(worker, trace)),
                );
            }
            keys.extend(errand.is_threatened().then_some(Key::Threatened(worker)));
        }
        self.index.remove(&mut errand.links);
        keys.into_iter().for_each(|key| self.index.insert(key, errand.call.0, handle, &mut errand.links));
    }

    /// Lets an errand age out. One that can have no more work below it goes at once.
    pub(super) fn retire(&mut self, handle: Handle<Errand>) {
        let Some(errand) = self.all.at(handle).filter(|_| !self.all.is_aside(handle)) else { return };
        let is_needed = errand.is_task()
            || errand.threatened.is_some()
            || self.listed(Key::Owner(handle)).next().is_some();
        let gone = if is_needed { self.all.make_room_aside() } else { self.all.take(handle) };
        gone.into_iter().for_each(|(_, mut gone)| self.index.remove(&mut gone.links));
        self.all.set_aside(handle);
    }
}
