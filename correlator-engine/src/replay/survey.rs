//! A first reading of several recordings, for the calls that two of them show, whatever their clocks say.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    net::SocketAddr,
};

use anyhow::Result;
use smallvec::SmallVec;

use super::{
    offsets::{Bound, PROOF},
    reader::Reader,
};
use crate::{
    recording::{format::Entry, restore::Restorer},
    table::{Limit, Table, only},
    wire::{
        Channel, Direction, Flow, Host, LATE_WRITE, Message, Observation, Pid, Request, Route, Sighting, Time,
    },
};

/// Of more requests, those with the lowest hashes are kept, which are the same ones on every host.
const MAX_REQUESTS: usize = 131_072;
/// A request that is seen more often says nothing of when it was sent.
const MAX_ENDS: usize = 8;
const MAX_OPEN: usize = 32_768;

/// For each two hosts, the lower first: what must be added to the second's times to give the first's.
pub type Bounds = BTreeMap<(Host, Host), Vec<Bound>>;

/// A request and its answer, as one end saw them.
#[derive(Clone, Copy)]
struct End {
    host: Host,
    pid: Pid,
    flow: Flow,
    channel: Channel,
    client_port: u16,
    /// Zero if its server has no address that another host could use.
    server: u64,
    mark: Mark,
    asked: Time,
    answered: Time,
}

/// What tells a request from others like it.
#[derive(Clone, Copy, PartialEq)]
enum Mark {
    None,
    /// Its client's port, which two of many requests have by chance.
    Port,
    /// A context or a message id.
    Own,
}

#[derive(Default)]
struct Survey {
    /// By the hash of what both ends see. One that has had too many ends has none.
    requests: BTreeMap<u64, SmallVec<[End; 1]>>,
    /// No hash from here on is kept.
    limit: Option<u64>,
}

pub fn bounds(readers: Vec<Reader>) -> Result<Bounds> {
    let mut survey = Survey::default();
    for (reader, host) in readers.into_iter().zip(1..=Host::MAX) {
        survey.read(reader, Restorer(Host(host)))?;
    }
    let mut bounds = Bounds::new();
    for ends in survey.requests.into_values() {
        let far: SmallVec<[_; 4]> =
            ends.iter().filter(|end| !ends.iter().any(|it| are_local(end, it))).collect();
        let is_single =
            |end: &&&End| only(far.iter().filter(|it| (it.host, it.flow) == (end.host, end.flow))).is_some();
        let of = |flow| far.iter().filter(is_single).filter(move |end| end.flow == flow);
        for (write, read) in of(Flow::Write).flat_map(|write| of(Flow::Read).map(move |read| (write, read))) {
            if let Some(bound) = bound(write, read) {
                bounds.entry((write.host.min(read.host), write.host.max(read.host))).or_default().push(bound);
            }
        }
    }
    Ok(bounds)
}

impl Survey {
    fn read(&mut self, mut reader: Reader, restorer: Restorer) -> Result<()> {
        let mut open = Table::new(Limit::cache(MAX_OPEN));
        while let Some((line, _)) = reader.next_line()? {
            let entry = Some(line.entry).filter(|entry| matches!(entry, Entry::Message { .. }));
            let observation = entry.and_then(|entry| restorer.observation(Time(line.time), entry));
            let Some(Observation::Message(seen, route, message)) = observation else { continue };
            let answered = match (&message, &route) {
                (Message::Request(request), _) if seen.may_be_on_network(&route, request) => {
                    let key = match &route {
                        Route::Http(exchange) if exchange.direction == Direction::ToServer => {
                            hash(exchange.id)
                        }
                        _ => hash((seen.stream, seen.flow, &request.id)),
                    };
                    let header = request.header.as_ref().map(|header| header.parent);
                    open.insert(
                        key,
                        (hash((route.outline(request), header)), End::new(&seen, &route, request)),
                    );
                    continue;
                }
                (Message::Response { .. }, Route::Http(exchange)) => hash(exchange.id),
                (Message::Reply(reply), Route::Lines) => hash((seen.stream, seen.flow.opposite(), &reply.id)),
                _ => continue,
            };
            if let Some((request, end)) = open.remove(&answered) {
                let end = End { answered: seen.time, ..end };
                self.keep(request, end);
                // The port tells apart the many requests that have nothing of their own.
                if end.mark == Mark::None && end.client_port != 0 {
                    self.keep(hash((request, end.client_port)), End { mark: Mark::Port, ..end });
                }
            }
        }
        Ok(())
    }

    fn keep(&mut self, request: u64, end: End) {
        if self.limit.is_some_and(|limit| request >= limit) {
            return;
        }
        match self.requests.get_mut(&request) {
            Some(ends) if ends.is_empty() || ends.len() == MAX_ENDS => *ends = SmallVec::new(),
            Some(ends) => ends.push(end),
            None => _ = self.requests.insert(request, [end].into()),
        }
        if self.requests.len() > MAX_REQUESTS {
            self.limit = self.requests.pop_last().map(|(highest, _)| highest);
        }
    }
}

impl End {
    fn new(seen: &Sighting, route: &Route, request: &Request) -> Self {
        let is_shared = |address: &SocketAddr| !address.ip().is_loopback();
        Self {
            host: seen.pid.host,
            pid: seen.pid.pid,
            flow: seen.flow,
            channel: seen.channel,
            client_port: seen.client_port(route, request),
            server: route.address(request).filter(is_shared).map_or(0, hash),
            mark: if request.is_bare() && request.message_id.is_none() { Mark::None } else { Mark::Own },
            // A server can answer once it has the first bytes.
            asked: seen.began,
            answered: seen.time,
        }
    }
}

/// Whether they are the two ends of a call within one host.
fn are_local(one: &End, other: &End) -> bool {
    let (write, read) = if one.flow == Flow::Write { (one, other) } else { (other, one) };
    let is_within = write.asked <= read.asked && read.answered <= write.answered + LATE_WRITE;
    one.host == other.host
        && one.flow != other.flow
        && (one.channel == other.channel || (is_within && one.pid != other.pid))
}

/// A request is read after it is written, and so is its answer.
fn bound(write: &End, read: &End) -> Option<Bound> {
    let (waited, served) = (write.answered.since(write.asked), read.answered.since(read.asked));
    if write.host == read.host || waited + 2 * LATE_WRITE < served {
        return None;
    }
    let (first, second) = if write.host < read.host { (write, read) } else { (read, write) };
    let difference =
        |first: Time, second: Time| i64::try_from(i128::from(first.0) - i128::from(second.0)).ok();
    let (asked, answered) =
        (difference(first.asked, second.asked)?, difference(first.answered, second.answered)?);
    let weight = match write.mark {
        Mark::Own => PROOF,
        Mark::Port => PROOF / 3,
        Mark::None if write.client_port != 0 && write.client_port == read.client_port => PROOF,
        Mark::None if write.server != 0 && write.server == read.server => PROOF / 2,
        Mark::None => 1,
    };
    // A write that is seen late can turn the two around.
    Some(Bound { time: second.asked, least: asked.min(answered), most: asked.max(answered), weight })
}

/// With a fixed key, so that each replay takes the same sample.
fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
