//! What the stitcher knows, and where each kind of message goes.

use std::{
    collections::{BTreeMap, VecDeque},
    hash::BuildHasher,
};

use smallvec::SmallVec;

use super::{
    peers::Peers,
    pending::{EndedCalls, OpenCalls, Pending, Recent, Twin},
    scope::Scope,
    timeline::Timeline,
};
use crate::{
    model::{
        state::call::Calls,
        step::{Report, Source, Step},
    },
    table::{Counter, Handle, Ledger, Table},
    wire::{CallId, Flow, HostPid, Message, ProcessChange, Protocol, Reply, Route, RpcId, Sighting, Time},
};

/// Ended calls that one end has yet to see. With only one end observed these just age out.
const MAX_ENDED: usize = 8192;

type CancelledCalls = SmallVec<[(Scope, CallId); 1]>;

pub struct Stitcher {
    pub timeline: Timeline,
    pub(super) open: OpenCalls,
    pub(super) peers: Peers,
    pub(super) hasher: foldhash::quality::RandomState,
    pub(super) serial: u64,
    pub(super) ended: Table<Twin, EndedCalls>,
    /// The latest requests, for knowing a log of them. Those on channels that nothing has answered are apart, since
    /// a buffered log comes in bursts.
    pub(super) recent: [VecDeque<Recent>; 2],
    /// When a request last went to a channel that nothing has answered.
    pub(super) last_unanswered: Time,
    pub(super) has_met_redirect: bool,
    /// Replies that may have been seen before their request.
    pub(super) early_replies: VecDeque<(Sighting, Route, Reply)>,
    pub(super) dropped_replies: Counter,
    /// The calls that were cancelled, by who may yet see a reply and the id that it would have.
    pub(super) cancelled: Table<(HostPid, Flow, u64), CancelledCalls>,
    /// The legs that will be given up, each with the time of the cause. Bounded by the open calls.
    pub(super) deadlines: BTreeMap<(Time, CallId, Flow), (Handle<Pending>, Time)>,
}

impl Stitcher {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            timeline: Timeline::new(ledger),
            open: OpenCalls::new(ledger),
            peers: Peers::new(ledger),
            hasher: Default::default(),
            serial: 0,
            ended: Table::new(ledger.recent("ended calls", MAX_ENDED)),
            recent: Default::default(),
            last_unanswered: Time::default(),
            has_met_redirect: false,
            early_replies: VecDeque::new(),
            dropped_replies: ledger.ageing("early replies"),
            cancelled: Table::new(ledger.recent("cancelled calls", MAX_ENDED)),
            deadlines: BTreeMap::new(),
        }
    }

    pub fn message(&mut self, calls: &mut Calls, seen: &Sighting, route: &Route, message: Message) {
        match (message, route) {
            (Message::Request(request), _) => self.request(calls, *seen, route, request),
            (Message::Reply(reply), _) => self.reply(calls, seen, route, reply),
            (Message::Cancel(id), _) => self.cancel(calls, seen, route, &id),
            (Message::Task(protocol, report), _) => {
                let source = match protocol {
                    Protocol::A2a => Source::Push,
                    _ => Source::McpNotification(
                        self.peers.session(seen.channel, route),
                        self.peers.way(seen.channel, route).reverse(),
                    ),
                };
                let report = Report { source, report, seen_by: seen.pid, flow: seen.flow };
                self.timeline.push(seen.time, Step::Reported(report.into()));
            }
            (Message::Response { status, is_stream, session }, Route::Http(exchange)) => {
                self.response(calls, seen, exchange, status, is_stream, session);
            }
            (Message::Deserted, Route::Http(exchange)) => self.deserted(calls, seen, exchange),
            (Message::ExchangeEnd { ending, ends_session, last_event }, Route::Http(exchange)) => {
                self.exchange_end(calls, seen, exchange, ending, last_event);
                if ends_session {
                    self.end_http_session(exchange, seen.time);
                }
            }
            (Message::Hangup, _) => self.hang_up(seen),
            (_, Route::Lines | Route::Events) => {}
        }
    }

    pub fn process(&mut self, time: Time, pid: HostPid, change: ProcessChange) {
        match change {
            ProcessChange::Exited => self.exited(time, pid),
            ProcessChange::Unseen => self.open.doubt_process(pid),
            _ => {}
        }
        self.timeline.push(time, Step::Process(pid, change.into()));
    }

    pub fn blind(&mut self, time: Time) {
        self.open.doubt_all();
        self.timeline.push(time, Step::Blind);
    }

    /// Stands for a JSON-RPC id, or for the lack of one.
    pub(super) fn id_key(&self, id: Option<&RpcId>) -> u64 {
        match id {
            Some(RpcId::Number(number)) if let Some(number) = number.as_u64() => number,
            _ => self.hasher.hash_one(id),
        }
    }
}
