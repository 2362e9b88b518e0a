//! Open calls, indexed by where each end expects the reply.

use std::{collections::BTreeSet, ops::RangeInclusive, rc::Rc};

use super::{MAX_OPEN_CALLS, Twin, peers};
use crate::{
    table::{Evictions, Table},
    wire::{CallId, Channel, Digest, Direction, Exchange, ExchangeId, Flow, Pid, Request, StreamId, Time},
};

/// Within a scope, a reply is known by its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// The channel that carried the request.
    Channel(Channel),
    Exchange(ExchangeId),
    /// With the request's direction, since each side has its own ids.
    Session(Digest, Direction),
    /// A server's requests, when it has no sessions.
    Server(Digest),
    /// A server's requests on a stream whose session is unknown.
    Headless(Pid),
}

impl Scope {
    pub fn of(exchange: &Exchange, is_mcp: bool, hasher: &ahash::RandomState) -> Self {
        match (peers::http_session(exchange, hasher).filter(|_| is_mcp), exchange.direction) {
            (Some(session), direction) => Self::Session(session, direction),
            (None, Direction::ToServer) => Self::Exchange(exchange.id),
            (None, Direction::ToClient) => Self::Server(exchange.server.endpoint),
        }
    }

    pub fn reverse(self) -> Self {
        if let Self::Session(session, direction) = self {
            Self::Session(session, direction.reverse())
        } else {
            self
        }
    }
}

pub struct Leg {
    pub pid: Pid,
    pub stream: StreamId,
    pub scope: Scope,
    /// Stands for the JSON-RPC id.
    pub id: u64,
    pub exchange: Option<ExchangeId>,
    pub replies: u32,
    pub is_doomed: bool,
}

pub struct Pending {
    pub request: Rc<Request>,
    pub is_plain: bool,
    pub is_legacy_sse: bool,
    pub opened: Time,
    /// The time of its latest step, which no later one may precede.
    pub latest: Time,
    /// Indexed by flow: the receiver's, then the sender's.
    pub legs: [Option<Leg>; 2],
    /// Present until the second end has seen the request.
    pub twin: Option<Twin>,
    pub replies: u32,
    pub status: u16,
    pub is_closed: bool,
    /// Its reply may have been lost, or its sender may have given up on it.
    pub is_in_doubt: bool,
    pub duplicated_by: Option<(CallId, Time, u32)>,
}

impl Pending {
    pub fn was_seen_by(&self, flow: Flow) -> bool {
        self.twin.is_none_or(|(_, _, missing)| missing != flow)
    }
}

pub struct Legs {
    pub calls: Table<CallId, Pending>,
    by_scope: BTreeSet<(Scope, Flow, u64, CallId)>,
    by_process: BTreeSet<(Pid, Flow, u64, CallId)>,
}

const FIRST: CallId = CallId(0);
const LAST: CallId = CallId(u64::MAX);

fn keys_of(pid: Pid) -> RangeInclusive<(Pid, Flow, u64, CallId)> {
    (pid, Flow::Read, 0, FIRST)..=(pid, Flow::Write, u64::MAX, LAST)
}

impl Legs {
    pub fn new() -> Self {
        Self {
            calls: Table::new("open calls", MAX_OPEN_CALLS),
            by_scope: BTreeSet::new(),
            by_process: BTreeSet::new(),
        }
    }

    pub fn add(&mut self, call: CallId, flow: Flow, leg: Leg) {
        let Some(pending) = self.calls.get_mut(&call) else { return };
        self.by_scope.insert((leg.scope, flow, leg.id, call));
        self.by_process.insert((leg.pid, flow, leg.id, call));
        pending.legs[flow as usize] = Some(leg);
    }

    pub fn unindex(&mut self, call: CallId, flow: Flow, leg: &Leg) {
        self.by_scope.remove(&(leg.scope, flow, leg.id, call));
        self.by_process.remove(&(leg.pid, flow, leg.id, call));
    }

    /// Oldest first.
    pub fn with_id(&self, scope: Scope, flow: Flow, id: u64) -> impl DoubleEndedIterator<Item = CallId> {
        self.by_scope.range((scope, flow, id, FIRST)..=(scope, flow, id, LAST)).map(|key| key.3)
    }

    pub fn in_scope(&self, scope: Scope, flow: Flow) -> impl Iterator<Item = CallId> {
        self.by_scope.range((scope, flow, 0, FIRST)..=(scope, flow, u64::MAX, LAST)).map(|key| key.3)
    }

    pub fn of_process(&self, pid: Pid) -> impl Iterator<Item = (CallId, Flow)> {
        self.by_process.range(keys_of(pid)).map(|&(_, flow, _, call)| (call, flow))
    }

    /// For a reply whose scope is not known yet.
    pub fn search(&self, pid: Pid, flow: Flow, id: u64) -> impl Iterator<Item = (CallId, &Pending, &Leg)> {
        self.by_process.range((pid, flow, id, FIRST)..=(pid, flow, id, LAST)).filter_map(
            move |&(.., call)| {
                let pending = self.calls.get(&call)?;
                Some((call, pending, pending.legs[flow as usize].as_ref()?))
            },
        )
    }

    pub fn doubt_process(&mut self, pid: Pid) {
        for (.., call) in self.by_process.range(keys_of(pid)) {
            if let Some(pending) = self.calls.get_mut(call) {
                pending.is_in_doubt = true;
            }
        }
    }

    pub fn doubt_all(&mut self) {
        self.calls.values_mut().for_each(|pending| pending.is_in_doubt = true);
    }

    pub fn report(&self, evictions: &mut Evictions) {
        self.calls.report(evictions);
    }
}
