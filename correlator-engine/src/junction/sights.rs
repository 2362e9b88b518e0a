//! The requests that one end of a connection has lately seen, and how each was answered.

use std::{hash::BuildHasher, rc::Rc, time::Duration};

use crate::{
    table::{Handle, Index, Ledger, Limit, Links, Slab, Table},
    wire::{
        Channel, Digest, Direction, ExchangeId, Flow, Message, Request, Role, Route, RpcId, Sighting,
        StreamId, Time,
    },
};

/// Most never have an observed other end, so an eviction is routine.
pub const MAX_SIGHTS: usize = 4096;
const MAX_CONNECTIONS: usize = 4096;
/// Among how many of the latest equal requests the other end of a direct connection is looked for.
const MAX_ALIKE: usize = 128;
/// How long a request may wait for its server to read it, and an opener for its answer.
const AWAITED: Duration = Duration::from_secs(30);
/// How long any other is kept: for a write that is seen late, or for the error of another host's clock too.
const KEPT: Duration = Duration::from_millis(200);
const KEPT_FOR_OTHER_HOSTS: Duration = Duration::from_secs(3);

pub struct Sight {
    pub handle: Handle<Sight>,
    /// These three are as this end saw them, until they have been passed on under their final names.
    pub seen: Sighting,
    pub route: Route,
    pub request: Rc<Request>,
    pub is_passed_on: bool,
    /// As this end numbers it.
    pub connection: u64,
    pub answer: Option<Answer>,
    pub other_end: OtherEnd,
    /// It was written while its process had an equal request to answer.
    pub is_forwarded: bool,
    outline: u64,
    links: Links,
}

#[derive(Clone, Copy, PartialEq)]
pub enum OtherEnd {
    Unknown,
    /// It has the same addresses, and so the same names.
    Direct,
    Found(Handle<Sight>),
    /// One of several that nothing tells apart.
    Guessed(Handle<Sight>),
}

/// The head of an HTTP response, or else the reply.
#[derive(Clone, Copy)]
pub struct Answer {
    pub time: Time,
    pub status: u16,
    pub session: Option<Digest>,
}

#[derive(Hash)]
enum Key {
    Outline(u64, Flow),
    Exchange(ExchangeId),
    Id(StreamId, Flow, u64),
}

pub struct Sights {
    all: Slab<Sight>,
    index: Index<Key, Sight>,
    /// The connections whose ends name them alike.
    direct: Table<u64, ()>,
    pub has_several_hosts: bool,
    serial: u64,
    hasher: foldhash::quality::RandomState,
}

impl Sight {
    pub fn session(&self) -> Option<Digest> {
        if let Route::Http(exchange) = &self.route { exchange.session } else { None }
    }

    /// Zero if it is unknown.
    pub fn client_port(&self) -> u16 {
        self.seen.client_port(&self.route, &self.request)
    }

    fn expiry(&self, kept: Duration) -> Time {
        // The answer to an opener names its session.
        let is_awaited = self.seen.flow == Flow::Write || self.request.role == Role::Opener;
        match self.answer {
            Some(answer) => answer.time + kept,
            None if is_awaited && self.other_end != OtherEnd::Direct => self.seen.time + AWAITED,
            None => self.seen.time + kept,
        }
    }
}

impl Sights {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            all: Slab::new(ledger.recent("requests seen at one end", MAX_SIGHTS)),
            index: Index::default(),
            direct: Table::new(Limit::cache(MAX_CONNECTIONS)),
            has_several_hosts: false,
            serial: 0,
            hasher: Default::default(),
        }
    }

    pub fn get(&self, sight: Handle<Sight>) -> Option<&Sight> {
        self.all.get(sight)
    }

    pub fn get_mut(&mut self, sight: Handle<Sight>) -> Option<&mut Sight> {
        self.all.get_mut(sight)
    }

    /// The requests with the same outline that were seen on a flow. The oldest comes first.
    pub fn alike(&self, sight: &Sight, flow: Flow) -> impl Iterator<Item = &Sight> + use<'_> {
        self.index.get(Key::Outline(sight.outline, flow)).filter_map(|it| self.all.get(it))
    }

    fn latest(&self, outline: u64, flow: Flow) -> impl Iterator<Item = &Sight> {
        self.index.get_reversed(Key::Outline(outline, flow)).take(MAX_ALIKE).filter_map(|it| self.all.get(it))
    }

    /// Returns the sight that a message begins or answers.
    pub fn note(&mut self, seen: &Sighting, route: &Route, message: &Message) -> Option<Handle<Sight>> {
        let Channel::Socket { connection, .. } = seen.channel else { return None };
        let (key, status, session) = match (message, route) {
            (Message::Request(request), _) => return self.enter(connection, seen, route, request),
            (&Message::Response { status, .. }, Route::Http(it)) => {
                (Key::Exchange(it.id), status, it.session)
            }
            (Message::Reply(reply), Route::Lines) if seen.ports != [0; 2] => {
                (self.id_key(seen.stream, seen.flow.opposite(), &reply.id), 0, None)
            }
            _ => return None,
        };
        let mut answered = None;
        for handle in self.index.get(key) {
            if let Some(sight) = self.all.get_mut(handle).filter(|it| it.answer.is_none()) {
                (sight.answer, answered) = (Some(Answer { time: seen.time, status, session }), Some(handle));
            }
        }
        answered
    }

    pub fn expire(&mut self, now: Time) {
        let kept = if self.has_several_hosts { KEPT_FOR_OTHER_HOSTS } else { KEPT };
        while let Some(oldest) =
            self.all.oldest().filter(|&it| self.get(it).is_some_and(|it| it.expiry(kept) < now))
            && let Some(mut sight) = self.all.remove(oldest)
        {
            self.index.remove(&mut sight.links);
        }
    }

    fn enter(
        &mut self,
        connection: u64,
        seen: &Sighting,
        route: &Route,
        request: &Rc<Request>,
    ) -> Option<Handle<Sight>> {
        if !seen.may_be_on_network(route, request) {
            return None;
        }
        // What is read on a direct connection matters only to tell a relay's copy from its original.
        let is_direct = self.direct.touch(&connection).is_some();
        if is_direct && (seen.flow == Flow::Write || self.all.oldest().is_none()) {
            return None;
        }
        // Plain requests have much the same outline, and on one host their digests keep the lists short.
        let is_http_2 = matches!(route, Route::Http(it) if it.stream.is_some());
        let digests =
            (!self.has_several_hosts).then(|| (request.content, (!is_http_2).then_some(request.spelling)));
        let outline = self.hasher.hash_one((route.outline(request), digests));
        if is_direct
            && [Flow::Read, Flow::Write].iter().all(|&flow| self.latest(outline, flow).next().is_none())
        {
            return None;
        }
        let is_direct = is_direct || self.meet_directly(connection, outline, seen);
        if let Some(mut oldest) = self.all.make_room() {
            self.index.remove(&mut oldest.links);
        }
        let answered_under = match route {
            Route::Http(it) if it.direction == Direction::ToServer => Some(Key::Exchange(it.id)),
            Route::Lines => Some(self.id_key(seen.stream, seen.flow, &request.id)),
            _ => None,
        };
        let is_forwarded = seen.flow == Flow::Write
            && self.latest(outline, Flow::Read).any(|it| it.seen.pid == seen.pid && it.answer.is_none());
        self.serial += 1;
        Some(self.all.insert(|handle| {
            let mut links = Links::default();
            for key in answered_under.into_iter().chain([Key::Outline(outline, seen.flow)]) {
                self.index.insert(key, self.serial, handle, &mut links);
            }
            Sight {
                handle,
                seen: *seen,
                route: route.clone(),
                request: request.clone(),
                is_passed_on: false,
                connection,
                answer: None,
                other_end: if is_direct { OtherEnd::Direct } else { OtherEnd::Unknown },
                is_forwarded,
                outline,
                links,
            }
        }))
    }

    /// Returns whether the other end has seen the request on the very same connection.
    fn meet_directly(&mut self, connection: u64, outline: u64, seen: &Sighting) -> bool {
        let other = self
            .latest(outline, seen.flow.opposite())
            .find(|it| it.connection == connection && it.seen.stream != seen.stream)
            .map(|it| it.handle);
        let Some(other) = other.and_then(|it| self.all.get_mut(it)) else { return false };
        other.other_end = OtherEnd::Direct;
        self.direct.insert(connection, ());
        true
    }

    fn id_key(&self, stream: StreamId, flow: Flow, id: &Option<RpcId>) -> Key {
        Key::Id(stream, flow, self.hasher.hash_one(id))
    }
}
