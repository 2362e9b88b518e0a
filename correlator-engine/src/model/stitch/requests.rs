//! A request opens a call, unless the other end has seen it already.

use std::{hash::BuildHasher, rc::Rc};

use super::{
    peers::Class,
    pending::{Key, Leg, Pending},
    scope::Scope,
    stitcher::Stitcher,
};
use crate::{
    model::{
        state::{
            call::{Call, Calls, Stage, Standing, Write},
            session::SessionKey,
        },
        step::Step,
    },
    table::{Handle, Links},
    wire::{
        CallId, Digest, Direction, Flow, LATE_WRITE, Protocol, Reply, Request, Route, Sighting, Time,
        Transport,
    },
};

impl Stitcher {
    pub(super) fn request(
        &mut self,
        calls: &mut Calls,
        mut seen: Sighting,
        route: &Route,
        request: Rc<Request>,
    ) {
        let Some(class) = self.peers.classify(seen.channel, route, &request) else { return };
        let early_reply =
            if self.early_replies.is_empty() { None } else { self.take_early_reply(&seen, &request) };
        if let Some((reply, ..)) = early_reply.as_deref() {
            seen.time = seen.time.min(reply.time);
            seen.began = seen.began.min(reply.time);
        }
        let is_unanswered = matches!(route, Route::Lines) && !class.is_paired;
        if is_unanswered && self.is_long_log(&seen) {
            return;
        }
        let (twin, id) = (self.twin(&seen, route, &request), self.id_key(request.id.as_ref()));
        if let Some(ended) = self.take_ended_twin(&twin, &seen) {
            self.note_copy(calls, (ended.call, None), &seen, route, class, &request);
            return self.second_sighting(calls, ended.call, ended.opened, seen.time, (&seen, route), request);
        }

        let scope = self.peers.scope(&seen, route, class.protocol == Protocol::Mcp);
        let known = self.open_twin(twin, &seen).or_else(|| self.redelivered(route, scope, id, &request));
        let (handle, call, scope) = match known.and_then(|known| self.open.calls.get_mut(known)) {
            Some(pending) if pending.legs[seen.flow as usize].is_some() => return,
            Some(pending) => {
                pending.twin = None;
                self.open.index.remove(&mut pending.twin_links);
                if seen.flow == Flow::Read {
                    pending.latest = pending.latest.max(seen.time);
                }
                let Pending { handle, call, opened, latest, .. } = *pending;
                self.second_sighting(calls, call, opened, latest, (&seen, route), request.clone());
                (handle, call, scope)
            }
            None => {
                if let Some(evicted) = self.open.calls.make_room() {
                    self.evict(evicted, seen.time);
                }
                let (call, scope) = match self.follow_redirect(calls, &seen, route, &request) {
                    // The redirect has just shown which session this is.
                    Some(call) => (call, self.peers.scope(&seen, route, class.protocol == Protocol::Mcp)),
                    None => {
                        let earlier = self.open_under_same_id(scope, seen.flow, id, class);
                        (self.open_call(calls, &seen, route, &request, class, earlier), scope)
                    }
                };
                let Some(handle) = self.begin_pairing(calls, call, &seen, &request) else { return };
                self.await_twin(handle, twin, &seen);
                (handle, call, scope)
            }
        };
        self.add_leg(handle, &seen, route, class, scope, id);
        if !self.note_copy(calls, (call, Some(handle)), &seen, route, class, &request)
            && class.protocol != Protocol::Http
        {
            self.note_repeats(calls, call, &seen, request, is_unanswered);
        }
        if let Some(early) = early_reply {
            let (seen, route, reply) = *early;
            self.reply(calls, &seen, &route, reply);
        }
    }

    fn open_call(
        &mut self,
        calls: &mut Calls,
        seen: &Sighting,
        route: &Route,
        request: &Rc<Request>,
        Class { protocol, direction, .. }: Class,
        earlier: Option<Handle<Pending>>,
    ) -> Handle<Call> {
        self.serial += 1;
        let (id, opened) = (CallId(self.serial), self.timeline.place(seen.time));
        let (session_key, transport, server) = self.destination(seen, route, request, protocol);
        let earlier = earlier.and_then(|earlier| self.open.calls.get_mut(earlier));
        let call = calls.0.insert(|handle| Call {
            handle,
            id,
            request: request.clone(),
            protocol,
            direction,
            transport,
            tls: seen.tls,
            host: seen.pid.host,
            server,
            address: route.address(request).map(Box::new),
            began: seen.began,
            opened,
            written: (seen.flow == Flow::Write).then(|| write(seen)),
            read_by: None,
            sender: None,
            receiver: None,
            task: None,
            duplicates: earlier.as_ref().map(|earlier| earlier.call),
            duplicates_answered: false,
            outcome: None,
            circumstance: None,
            clues: request.clues.clone().filter(|_| seen.flow == Flow::Write),
            failure: None,
            standing: Standing::Own,
            stage: Stage::Held,
            session_key,
            session: None,
            has_reported_task: false,
            is_unfinished: false,
            is_in_history: false,
            is_errand: false,
            is_refused: false,
        });
        if let Some(earlier) = earlier {
            earlier.duplicated_by = Some((call, seen.thread));
        }
        self.timeline.push(opened, Step::Opened(call));
        call
    }

    /// For a new call, or for one that a redirect has sent elsewhere.
    fn begin_pairing(
        &mut self,
        calls: &Calls,
        call: Handle<Call>,
        seen: &Sighting,
        request: &Rc<Request>,
    ) -> Option<Handle<Pending>> {
        let &Call { id, opened, protocol, transport, .. } = calls.get(call)?;
        let latest = self.timeline.place(seen.time).max(opened);
        if seen.flow == Flow::Read {
            let step = Step::Received { call, by: seen.pid, thread: seen.thread, request: request.clone() };
            self.timeline.push(latest, step);
        }
        Some(self.open.calls.on_behalf_of(seen.pid.pid).insert(|handle| Pending {
            handle,
            call,
            id,
            request: request.clone(),
            channel: seen.channel,
            is_plain: protocol == Protocol::Http,
            is_legacy_sse: transport == Transport::Sse,
            opened,
            latest,
            legs: [None, None],
            twin: None,
            twin_links: Links::default(),
            replies: 0,
            status: 0,
            is_closed: false,
            has_failed: false,
            is_complete: false,
            is_deserted: false,
            is_refused: false,
            is_in_doubt: false,
            duplicated_by: None,
            stretches: None,
        }))
    }

    /// A request's session, its transport, and what stands for its server.
    fn destination(
        &self,
        seen: &Sighting,
        route: &Route,
        request: &Request,
        protocol: Protocol,
    ) -> (SessionKey, Transport, Digest) {
        let session = self.peers.session(seen.channel, route);
        match route {
            Route::Lines if let Some(server) = request.websocket() => {
                (session, Transport::Websocket, server.endpoint)
            }
            Route::Lines => (session, Transport::Stdio, Digest(self.hasher.hash_one(session))),
            Route::Events => (session, Transport::Http, Digest(self.hasher.hash_one(session))),
            Route::Http(exchange) if protocol != Protocol::Mcp => {
                let transport = if exchange.is_grpc { Transport::Grpc } else { Transport::Http };
                (SessionKey::Sessionless(exchange.server.authority), transport, exchange.server.authority)
            }
            Route::Http(exchange) if exchange.is_legacy_sse => {
                (session, Transport::Sse, exchange.server.authority)
            }
            Route::Http(exchange) => (session, Transport::Http, exchange.server.endpoint),
        }
    }

    fn add_leg(
        &mut self,
        handle: Handle<Pending>,
        seen: &Sighting,
        route: &Route,
        class: Class,
        scope: Scope,
        id: u64,
    ) {
        let Some(pending) = self.open.calls.get_mut(handle) else { return };
        let (mut links, mut own_exchange) = (Links::default(), None);
        let mut file = |key| self.open.index.insert(key, pending.id.0, handle, &mut links);
        file(Key::Id(scope, seen.flow, id));
        // A relay of replies shows itself only with the server's first request.
        if !class.is_paired || class.is_relayed || class.direction == Direction::ToClient {
            file(Key::IdInProcess(seen.pid, seen.flow, id));
        }
        if let Route::Http(exchange) = route
            && class.direction == Direction::ToServer
        {
            file(Key::Exchange(exchange.id));
            own_exchange = Some(exchange.id);
        }
        pending.legs[seen.flow as usize] = Some(Leg {
            pid: seen.pid,
            stream: seen.stream,
            scope,
            exchange: own_exchange,
            last_event: None,
            replies: 0,
            deadline: None,
            links,
        });
        self.open.note_leg(handle, seen.flow);
    }

    fn second_sighting(
        &mut self,
        calls: &mut Calls,
        call: Handle<Call>,
        opened: Time,
        time: Time,
        (seen, route): (&Sighting, &Route),
        request: Rc<Request>,
    ) {
        if seen.flow == Flow::Read {
            self.timeline
                .push(time.max(opened), Step::Received { call, by: seen.pid, thread: seen.thread, request });
        } else if let Some(held) = calls.held_mut(call) {
            (held.written, held.clues) = (Some(write(seen)), request.clues.clone());
            // Behind translation, a call has the address that its sender knows.
            (held.host, held.address) = (seen.pid.host, route.address(&request).map(Box::new));
        } else {
            self.timeline.push(opened, Step::SentLate(call, seen.pid));
        }
    }

    /// Within one thread order is certain, so only another thread's reply can have come early.
    fn take_early_reply(
        &mut self,
        seen: &Sighting,
        request: &Request,
    ) -> Option<Box<(Sighting, Route, Reply)>> {
        let is_its_reply = |(early, route, reply): &(Sighting, Route, Reply)| {
            (early.pid, seen.flow) == (seen.pid, Flow::Write)
                && early.thread != seen.thread
                && seen.time <= early.time + LATE_WRITE
                && reply.id == request.id
                && (!matches!(route, Route::Lines)
                    || self.peers.paired(early.channel).is_none_or(|partner| partner == seen.channel))
        };
        self.early_replies.remove(self.early_replies.iter().position(is_its_reply)?).map(Box::new)
    }
}

fn write(seen: &Sighting) -> Write {
    Write { pid: seen.pid.pid, thread: seen.thread, returned: seen.time }
}
