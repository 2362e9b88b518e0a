//! A request opens a call, unless the other end has seen it already.

use std::rc::Rc;

use super::{
    Stitcher,
    legs::{Leg, Pending, Scope},
    opposite, thread,
};
use crate::{
    model::step::{Opening, SessionKey, Step},
    wire::{
        CallId, Digest, Direction, Exchange, Flow, Host, LATE_WRITE, Protocol, Reply, Request, Route,
        Sighting, Time, Transport,
    },
};

impl Stitcher {
    pub(super) fn request(&mut self, mut sighting: Sighting, route: &Route, request: Rc<Request>) {
        let Some((protocol, direction)) = self.peers.classify(sighting.channel, route, &request) else {
            return;
        };
        let early_reply = self.take_held_reply(&sighting, &request);
        if let Some((reply, ..)) = &early_reply {
            sighting.time = sighting.time.min(reply.time);
            sighting.began = sighting.began.min(reply.time);
        }
        let contexts =
            [&request.meta, &request.header].map(|carrier| carrier.as_ref().map(|it| &it.traceparent));
        let identity =
            (&request.method, &request.id, &request.tool, request.content, &request.message_id, contexts);
        let fingerprint = match route {
            // One end may know headers that the other does not.
            Route::Http(Exchange { stream: Some(stream), .. }) => {
                self.hasher.hash_one((stream, &request.method, &request.id))
            }
            _ => self.hasher.hash_one(identity),
        };
        let twin = (sighting.channel, fingerprint, sighting.flow);
        if let Some((call, opened)) = self.take_ended_twin(&twin) {
            return self.second_sighting(call, opened, sighting.time, &sighting, request);
        }

        let leg = Leg {
            pid: sighting.pid,
            stream: sighting.stream,
            scope: self.scope(&sighting, route, protocol == Protocol::Mcp),
            id: self.id_key(request.id.as_ref()),
            exchange: match route {
                Route::Http(exchange) if direction == Direction::ToServer => Some(exchange.id),
                _ => None,
            },
            replies: 0,
            is_doomed: false,
        };
        let call = match self.take_open_twin(&twin) {
            Some(call) => {
                let Some(pending) = self.legs.calls.get_mut(&call) else { return };
                pending.twin = None;
                if sighting.flow == Flow::Read {
                    pending.latest = pending.latest.max(sighting.time);
                }
                let (opened, latest) = (pending.opened, pending.latest);
                self.second_sighting(call, opened, latest, &sighting, request);
                call
            }
            None => self.open(&sighting, route, request, (protocol, direction), &leg, twin.1),
        };
        if let Some(exchange) = leg.exchange {
            self.exchanges.entry(exchange).or_default().push(call);
        }
        self.legs.add(call, sighting.flow, leg);
        if let Some((sighting, route, reply)) = early_reply {
            self.reply(sighting, &route, reply);
        }
    }

    fn open(
        &mut self,
        sighting: &Sighting,
        route: &Route,
        request: Rc<Request>,
        (protocol, direction): (Protocol, Direction),
        leg: &Leg,
        fingerprint: u64,
    ) -> CallId {
        if let Some((evicted, pending)) = self.legs.calls.make_room() {
            self.evict(evicted, pending, sighting.time);
        }
        self.serial += 1;
        let call = CallId(self.serial);
        let mut session = self.peers.session(sighting.channel, route, &self.hasher);
        let (transport, server, address) = match route {
            Route::Lines => (Transport::Stdio, Digest(self.hasher.hash_one(session)), None),
            Route::Events => (Transport::Http, Digest(self.hasher.hash_one(session)), None),
            Route::Http(exchange) if protocol != Protocol::Mcp => {
                session = SessionKey::Sessionless { server: exchange.server.authority, client: None };
                let transport = if exchange.is_grpc { Transport::Grpc } else { Transport::Http };
                (transport, exchange.server.authority, exchange.server.address)
            }
            Route::Http(exchange) if exchange.is_legacy_sse => {
                (Transport::Sse, exchange.server.authority, exchange.server.address)
            }
            Route::Http(exchange) => (Transport::Http, exchange.server.endpoint, exchange.server.address),
        };
        let duplicates = self.open_under_same_id(leg, sighting.flow);
        let opening = Opening {
            call,
            request: request.clone(),
            protocol,
            direction,
            transport,
            tls: sighting.tls,
            session,
            server,
            address,
            began: sighting.began,
            host: Host::of(sighting.pid),
            sender: (sighting.flow == Flow::Write).then(|| (thread(sighting), sighting.time)),
            duplicates,
        };
        let opened = self.timeline.push(sighting.time, Step::Opened(opening.into()));
        if sighting.flow == Flow::Read {
            self.timeline.push(opened, Step::Received(call, thread(sighting), request.clone()));
        }
        if let Some(earlier) = duplicates.and_then(|earlier| self.legs.calls.get_mut(&earlier)) {
            earlier.duplicated_by = Some((call, opened, sighting.thread));
        }

        let twin = (sighting.channel, fingerprint, opposite(sighting.flow));
        self.awaited.entry(twin).or_default().push(call);
        let pending = Pending {
            request,
            is_plain: protocol == Protocol::Http,
            is_legacy_sse: transport == Transport::Sse,
            opened,
            latest: opened,
            legs: [None, None],
            twin: Some(twin),
            replies: 0,
            status: 0,
            is_closed: false,
            is_in_doubt: false,
            duplicated_by: None,
        };
        self.legs.calls.on_behalf_of(sighting.pid).insert(call, pending);
        call
    }

    fn second_sighting(
        &mut self,
        call: CallId,
        opened: Time,
        time: Time,
        sighting: &Sighting,
        request: Rc<Request>,
    ) {
        if sighting.flow == Flow::Read {
            self.timeline.push(time.max(opened), Step::Received(call, thread(sighting), request));
        } else if let Some(opening) = self.timeline.opening(call, opened) {
            opening.sender = Some((thread(sighting), sighting.time));
        } else {
            self.timeline.push(opened, Step::SentLate(call, sighting.pid));
        }
    }

    fn open_under_same_id(&self, leg: &Leg, flow: Flow) -> Option<CallId> {
        match leg.scope {
            Scope::Session(..) => {}
            // Until a reply shows otherwise, the channel may be a log of requests, or its replies unread.
            Scope::Channel(channel) if self.peers.paired(channel).is_some() => {}
            _ => return None,
        }
        let latest = self.legs.with_id(leg.scope, flow, leg.id).next_back()?;
        self.legs
            .calls
            .get(&latest)
            .filter(|pending| !pending.is_closed && !pending.is_in_doubt)
            .map(|_| latest)
    }

    fn take_open_twin(&mut self, twin: &super::Twin) -> Option<CallId> {
        let mut calls = self.awaited.remove(twin)?;
        let oldest = calls.remove(0);
        if !calls.is_empty() {
            self.awaited.insert(*twin, calls);
        }
        Some(oldest)
    }

    fn take_ended_twin(&mut self, twin: &super::Twin) -> Option<(CallId, Time)> {
        let mut calls = self.ended.remove(twin)?;
        let oldest = calls.remove(0);
        if !calls.is_empty() {
            self.ended.insert(*twin, calls);
        }
        Some(oldest)
    }

    /// Within one thread order is certain, so only another thread's reply can have come early.
    fn take_held_reply(
        &mut self,
        sighting: &Sighting,
        request: &Request,
    ) -> Option<(Sighting, Route, Reply)> {
        let is_its_reply = |(held, route, reply): &(Sighting, Route, Reply)| {
            let is_on_its_channel = !matches!(route, Route::Lines)
                || self.peers.paired(held.channel).is_none_or(|partner| partner == sighting.channel);
            (held.pid, sighting.flow) == (sighting.pid, Flow::Write)
                && held.thread != sighting.thread
                && sighting.time <= held.time + LATE_WRITE
                && reply.id == request.id
                && is_on_its_channel
        };
        self.held.remove(self.held.iter().position(is_its_reply)?)
    }
}
