//! Pairs sightings: the two ends of one request, and each request with its reply.
//!
//! Each end's view of a call is a leg, and a reply is matched to the leg of the end that saw it. So
//! the slower end's sighting of a reply can never be taken for the answer to a later call.

mod endings;
mod legs;
mod peers;
mod replies;
mod requests;

use std::collections::{BTreeMap, VecDeque};

use legs::{Legs, Scope};
use peers::Peers;
use smallvec::SmallVec;

use super::{
    step::{Report, Source, Step, Thread},
    timeline::Timeline,
};
use crate::{
    table::{Evictions, Table},
    wire::{
        CallId, Channel, ExchangeId, Flow, Message, Pid, ProcessChange, Protocol, Reply, Route, RpcId,
        Sighting, Time,
    },
};

pub const MAX_OPEN_CALLS: usize = 32_768;
/// Ended calls that one end has yet to see. With only one end observed these just age out.
const MAX_ENDED: usize = 8192;

/// Equal for two ends' sightings of one request. With the flow of the end that has not seen it yet.
type Twin = (Channel, u64, Flow);

pub struct Stitcher {
    pub timeline: Timeline,
    legs: Legs,
    peers: Peers,
    hasher: ahash::RandomState,
    serial: u64,
    /// Open calls that one end has not seen, oldest first. Bounded by the open calls.
    awaited: ahash::HashMap<Twin, SmallVec<[CallId; 1]>>,
    /// The same for ended calls, with the time of each one's opening.
    ended: Table<Twin, SmallVec<[(CallId, Time); 1]>>,
    /// The calls in each HTTP request. Bounded by the open calls.
    exchanges: ahash::HashMap<ExchangeId, SmallVec<[CallId; 1]>>,
    /// Replies that may have been seen before their request.
    held: VecDeque<(Sighting, Route, Reply)>,
    /// Legs that will be given up at a deadline, with the time of the cause.
    doomed: BTreeMap<(Time, CallId, Flow), Time>,
}

impl Stitcher {
    pub fn new() -> Self {
        Self {
            timeline: Timeline::default(),
            legs: Legs::new(),
            peers: Peers::new(),
            hasher: Default::default(),
            serial: 0,
            awaited: Default::default(),
            ended: Table::new("ended calls", MAX_ENDED),
            exchanges: Default::default(),
            held: VecDeque::new(),
            doomed: BTreeMap::new(),
        }
    }

    pub fn message(&mut self, sighting: Sighting, route: &Route, message: Message) {
        match (message, route) {
            (Message::Request(request), _) => self.request(sighting, route, request),
            (Message::Reply(reply), _) => self.reply(sighting, route, reply),
            (Message::Cancel(id), _) => self.cancel(sighting, route, &id),
            (Message::Task(protocol, report), _) => {
                let source = match protocol {
                    Protocol::A2a => Source::Push,
                    _ => Source::McpNotification(self.peers.session(sighting.channel, route, &self.hasher)),
                };
                let report = Report { source, report, seen_by: thread(&sighting), flow: sighting.flow };
                self.timeline.push(sighting.time, Step::Reported(report.into()));
            }
            (Message::Response { status, is_stream, session }, Route::Http(exchange)) => {
                self.response(sighting, exchange, status, is_stream, session);
            }
            (Message::Deserted, Route::Http(exchange)) => self.deserted(sighting, exchange),
            (Message::ExchangeEnd { ending, ends_session }, Route::Http(exchange)) => {
                self.exchange_end(sighting, exchange, ending, ends_session);
            }
            (Message::Hangup, _) => self.hang_up(sighting),
            (_, Route::Lines | Route::Events) => {}
        }
    }

    pub fn process(&mut self, time: Time, pid: Pid, change: ProcessChange) {
        match change {
            ProcessChange::Exited => self.exited(time, pid),
            ProcessChange::Unseen => self.legs.doubt_process(pid),
            _ => {}
        }
        self.timeline.push(time, Step::Process(pid, change.into()));
    }

    pub fn blind(&mut self, time: Time) {
        self.legs.doubt_all();
        self.timeline.push(time, Step::Blind);
    }

    pub fn report(&self, evictions: &mut Evictions) {
        self.legs.report(evictions);
        self.peers.report(evictions);
        if self.timeline.released_early != 0 {
            evictions.insert("held steps", self.timeline.released_early);
        }
    }

    /// Ids that count up keep their order, so the index of open calls is used only at its ends.
    fn id_key(&self, id: Option<&RpcId>) -> u64 {
        match id {
            Some(RpcId::Number(number)) if let Some(number) = number.as_u64() => number,
            _ => self.hasher.hash_one(id),
        }
    }

    /// Where the replies to a request sent this way will be found.
    fn scope(&self, sighting: &Sighting, route: &Route, is_mcp: bool) -> Scope {
        match route {
            Route::Lines => Scope::Channel(sighting.channel),
            Route::Events => {
                self.peers.adopted(sighting.channel).map_or(Scope::Headless(sighting.pid), Scope::reverse)
            }
            Route::Http(exchange) => Scope::of(exchange, is_mcp, &self.hasher),
        }
    }
}

fn thread(sighting: &Sighting) -> Thread {
    Thread { pid: sighting.pid, id: sighting.thread }
}

fn opposite(flow: Flow) -> Flow {
    if flow == Flow::Read { Flow::Write } else { Flow::Read }
}
