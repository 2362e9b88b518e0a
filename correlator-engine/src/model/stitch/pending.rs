//! The calls that an end still expects a reply to, indexed by where it expects it.

use std::rc::Rc;

use smallvec::SmallVec;

use super::scope::Scope;
use crate::{
    model::state::call::{Call, Calls},
    table::{Handle, Index, Ledger, Links, Slab, only},
    wire::{
        CallId, Channel, Digest, ExchangeId, Flow, HostPid, LATE_WRITE, Outcome, Request, Sighting, StreamId,
        Time,
    },
};

const MAX_OPEN_CALLS: usize = 32_768;

/// Equal for two ends' sightings of one request.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Twin {
    /// Absent where the two ends may have different names for it.
    pub channel: Option<Channel>,
    pub fingerprint: u64,
    /// Of the end that has not seen it yet.
    pub missing: Flow,
}

/// A call that has ended, and that one end has yet to see.
#[derive(Clone, Copy)]
pub struct Ended {
    pub call: Handle<Call>,
    pub opened: Time,
    /// That end had seen its first byte by then, if at all.
    pub begun_by: Time,
}

/// The oldest first.
pub type EndedCalls = SmallVec<[Ended; 1]>;

/// A request as a process has just sent or read it.
pub struct Recent {
    pub request: Rc<Request>,
    pub pid: HostPid,
    pub channel: Channel,
    /// Its call, if it was written to a channel that nothing has answered.
    pub unanswered: Option<Handle<Call>>,
}

/// The other stretches of a request's way through relays.
#[derive(Default)]
pub struct Stretches {
    pub before: Option<Handle<Pending>>,
    /// With the channel of each. One may have ended before it was known for a copy.
    pub after: SmallVec<[(Channel, Option<Handle<Pending>>); 1]>,
}

/// One end's view of a call.
pub struct Leg {
    pub pid: HostPid,
    pub stream: StreamId,
    pub scope: Scope,
    /// The HTTP exchange whose response should hold the reply.
    pub exchange: Option<ExchangeId>,
    /// The id of the last event of that response, once it has ended.
    pub last_event: Option<Digest>,
    pub replies: u32,
    /// When it will be given up, since its stream or its process has gone.
    pub deadline: Option<Time>,
    pub links: Links,
}

/// How far the pairing of one call has come.
pub struct Pending {
    pub handle: Handle<Pending>,
    pub call: Handle<Call>,
    pub id: CallId,
    pub request: Rc<Request>,
    pub channel: Channel,
    pub is_plain: bool,
    pub is_legacy_sse: bool,
    pub opened: Time,
    /// The time of its latest step, which no later one may precede.
    pub latest: Time,
    /// Indexed by flow: the receiver's, then the sender's.
    pub legs: [Option<Leg>; 2],
    /// Present until the second end has seen the request.
    pub twin: Option<Twin>,
    pub twin_links: Links,
    pub replies: u32,
    pub status: u16,
    pub is_closed: bool,
    pub has_failed: bool,
    /// Its stream of replies has come to a point at which a client may leave.
    pub is_complete: bool,
    /// Its receiver has seen its sender go.
    pub is_deserted: bool,
    /// An error that names no request came while it was the only one.
    pub is_refused: bool,
    /// Its reply may have been lost, or its sender may have given up on it.
    pub is_in_doubt: bool,
    /// A later call with its id, and the thread that saw that.
    pub duplicated_by: Option<(Handle<Call>, u32)>,
    pub stretches: Option<Box<Stretches>>,
}

impl Pending {
    pub fn was_seen_by(&self, flow: Flow) -> bool {
        self.twin.is_none_or(|twin| twin.missing != flow)
    }

    /// A server alone can be seen to read an id's next use before it is seen to finish with the last.
    pub fn excuse_duplicate(&self, calls: &mut Calls, ending: &Sighting, is_reply: bool) {
        let Some((later, thread)) = self.duplicated_by else { return };
        let can_be_late = if is_reply { thread != ending.thread } else { ending.channel.reverse().is_some() };
        if can_be_late
            && !self.was_seen_by(Flow::Write)
            && let Some(later) =
                calls.held_mut(later).filter(|later| ending.time <= later.opened + LATE_WRITE)
        {
            later.duplicates = None;
        }
    }

    pub fn is_redirected(&self) -> bool {
        !self.is_plain && matches!(self.status, 301..=303 | 307 | 308)
    }

    /// Its outcome if nothing more is seen of it.
    pub fn outcome_so_far(&self) -> Outcome {
        match self.replies {
            0 if self.is_refused || self.is_redirected() => Outcome::Error,
            0 => Outcome::Unanswered,
            _ => Outcome::Ok,
        }
    }
}

/// The flow is that on which the request was seen, and the number stands for its JSON-RPC id.
#[derive(Hash)]
pub enum Key {
    Id(Scope, Flow, u64),
    /// This and the next are found only by [`OpenCalls::all_of`].
    Scope(Scope, Flow),
    Process(HostPid, Flow),
    /// For a reply whose scope is not known yet.
    IdInProcess(HostPid, Flow, u64),
    Exchange(ExchangeId),
    Twin(Twin),
    /// By what stays the same when a request is sent again elsewhere.
    Redirected(u64),
}

pub struct OpenCalls {
    pub calls: Slab<Pending>,
    pub index: Index<Key, Pending>,
    /// Legs that are not filed by scope and process yet. Most end before anything hangs up or exits.
    unfiled: Vec<(Handle<Pending>, Flow)>,
    prune_at: usize,
}

impl OpenCalls {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            calls: Slab::new(ledger.live("open calls", MAX_OPEN_CALLS)),
            index: Index::default(),
            unfiled: Vec::new(),
            prune_at: 0,
        }
    }

    /// The oldest with this key.
    #[inline]
    pub fn first(&self, key: Key) -> Option<Handle<Pending>> {
        self.index.get(key).next()
    }

    /// The oldest first. It is a copy, so that they can be changed.
    pub fn all(&self, key: Key) -> SmallVec<[Handle<Pending>; 2]> {
        self.index.get(key).collect()
    }

    /// The same for a whole scope or process.
    pub fn all_of(&mut self, key: Key) -> SmallVec<[Handle<Pending>; 2]> {
        self.file_legs();
        self.all(key)
    }

    /// The one call of a whole scope, if it has just one.
    pub fn only_of(&mut self, key: Key) -> Option<Handle<Pending>> {
        self.file_legs();
        only(self.index.get(key))
    }

    fn file_legs(&mut self) {
        for (handle, flow) in self.unfiled.drain(..) {
            if let Some(Pending { id, legs, .. }) = self.calls.get_mut(handle)
                && let Some(leg) = &mut legs[flow as usize]
            {
                self.index.insert(Key::Scope(leg.scope, flow), id.0, handle, &mut leg.links);
                self.index.insert(Key::Process(leg.pid, flow), id.0, handle, &mut leg.links);
            }
        }
    }

    pub fn note_leg(&mut self, call: Handle<Pending>, flow: Flow) {
        if self.unfiled.len() >= self.prune_at {
            self.unfiled.retain(|&(call, _)| self.calls.get(call).is_some());
            self.prune_at = 2 * self.unfiled.len() + 64;
        }
        self.unfiled.push((call, flow));
    }

    /// The calls with this id that a process has seen on this flow, in whatever scope.
    pub fn search(&self, pid: HostPid, flow: Flow, id: u64) -> impl Iterator<Item = (&Pending, &Leg)> {
        self.index.get(Key::IdInProcess(pid, flow, id)).filter_map(move |call| self.leg(call, flow))
    }

    pub fn leg(&self, call: Handle<Pending>, flow: Flow) -> Option<(&Pending, &Leg)> {
        let pending = self.calls.get(call)?;
        Some((pending, pending.legs[flow as usize].as_ref()?))
    }

    pub fn doubt_process(&mut self, pid: HostPid) {
        for call in
            [Flow::Read, Flow::Write].map(|flow| self.all_of(Key::Process(pid, flow))).into_iter().flatten()
        {
            if let Some(pending) = self.calls.get_mut(call) {
                pending.is_in_doubt = true;
            }
        }
    }

    pub fn doubt_all(&mut self) {
        self.calls.values_mut().for_each(|pending| pending.is_in_doubt = true);
    }
}
