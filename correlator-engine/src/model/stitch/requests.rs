//! A request opens a call, unless the other end has seen it already.

use std::{hash::BuildHasher, rc::Rc};

use super::{
    peers::Class,
    pending::{Key, Leg, Pending, Twin},
    scope::Scope,
    stitcher::Stitcher,
};
use crate::{
    model::{
        state::{
            call::{Call, Calls, Stage, Write},
            session::SessionKey,
        },
        step::Step,
    },
    table::{Handle, Links},
    wire::{
        CallId, Digest, Direction, Exchange, Flow, LATE_WRITE, Protocol, Reply, Request, Route, Sighting,
        Time, Transport,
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
        let twin = Twin {
            channel: seen.channel,
            fingerprint: self.fingerprint(route, &request),
            missing: seen.flow,
        };
        if let Some((call, opened)) = self.take_ended_twin(&twin) {
            return self.second_sighting(calls, call, opened, seen.time, &seen, request);
        }

        let scope = self.peers.scope(&seen, route, class.protocol == Protocol::Mcp);
        let id = self.id_key(request.id.as_ref());
        let handle = match self.open.first(Key::Twin(twin)).and_then(|twin| self.open.calls.get_mut(twin)) {
            Some(pending) => {
                pending.twin = None;
                self.open.index.remove(&mut pending.twin_links);
                if seen.flow == Flow::Read {
                    pending.latest = pending.latest.max(seen.time);
                }
                let Pending { handle, call, opened, latest, .. } = *pending;
                self.second_sighting(calls, call, opened, latest, &seen, request);
                handle
            }
            None => {
                if let Some(evicted) = self.open.calls.make_room() {
                    self.evict(evicted, seen.time);
                }
                let earlier = self.open_under_same_id(scope, seen.flow, id, class);
                self.open_call(calls, &seen, route, request, class, twin, earlier)
            }
        };
        self.add_leg(handle, &seen, route, class, scope, id);
        if let Some(early) = early_reply {
            let (seen, route, reply) = *early;
            self.reply(calls, &seen, &route, reply);
        }
    }

    fn fingerprint(&self, route: &Route, request: &Request) -> u64 {
        // One end may know headers that the other does not.
        if let Route::Http(Exchange { stream: Some(stream), .. }) = route {
            return self.hasher.hash_one((stream, &request.method, &request.id));
        }
        let contexts =
            [&request.meta, &request.header].map(|carrier| carrier.as_ref().map(|it| it.traceparent_key()));
        self.hasher.hash_one((
            &request.method,
            &request.id,
            &request.tool,
            request.content,
            &request.message_id,
            contexts,
        ))
    }

    #[expect(clippy::too_many_arguments, reason = "each is worked out once, for this and for the leg")]
    fn open_call(
        &mut self,
        calls: &mut Calls,
        seen: &Sighting,
        route: &Route,
        request: Rc<Request>,
        Class { protocol, direction, .. }: Class,
        twin: Twin,
        earlier: Option<Handle<Pending>>,
    ) -> Handle<Pending> {
        self.serial += 1;
        let (id, opened) = (CallId(self.serial), self.timeline.place(seen.time));
        let (session_key, transport, server) = self.destination(seen, route, protocol);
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
            address: if let Route::Http(exchange) = route { exchange.server.address } else { None },
            began: seen.began,
            opened,
            written: (seen.flow == Flow::Write).then(|| write(seen)),
            read_by: None,
            sender: None,
            receiver: None,
            task: None,
            duplicates: earlier.as_ref().map(|earlier| earlier.call),
            stage: Stage::Held,
            session_key,
            session: None,
            has_reported_task: false,
            is_in_history: false,
        });
        if let Some(earlier) = earlier {
            earlier.duplicated_by = Some((call, seen.thread));
        }
        self.timeline.push(opened, Step::Opened(call));
        if seen.flow == Flow::Read {
            self.timeline.push(
                opened,
                Step::Received { call, by: seen.pid, thread: seen.thread, request: request.clone() },
            );
        }

        let twin = Twin { missing: seen.flow.opposite(), ..twin };
        self.open.calls.on_behalf_of(seen.pid.pid).insert(|handle| {
            let mut twin_links = Links::default();
            self.open.index.insert(Key::Twin(twin), id.0, handle, &mut twin_links);
            Pending {
                handle,
                call,
                id,
                request,
                is_plain: protocol == Protocol::Http,
                is_legacy_sse: transport == Transport::Sse,
                opened,
                latest: opened,
                legs: [None, None],
                twin: Some(twin),
                twin_links,
                replies: 0,
                status: 0,
                is_closed: false,
                is_in_doubt: false,
                duplicated_by: None,
            }
        })
    }

    /// A request's session, its transport, and what stands for its server.
    fn destination(
        &self,
        seen: &Sighting,
        route: &Route,
        protocol: Protocol,
    ) -> (SessionKey, Transport, Digest) {
        let session = self.peers.session(seen.channel, route);
        match route {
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
        let (mut links, mut is_in_exchange) = (Links::default(), false);
        let mut file = |key| self.open.index.insert(key, pending.id.0, handle, &mut links);
        file(Key::Id(scope, seen.flow, id));
        if !class.is_paired {
            file(Key::IdInProcess(seen.pid, seen.flow, id));
        }
        if let Route::Http(exchange) = route
            && class.direction == Direction::ToServer
        {
            file(Key::Exchange(exchange.id));
            is_in_exchange = true;
        }
        pending.legs[seen.flow as usize] = Some(Leg {
            pid: seen.pid,
            stream: seen.stream,
            scope,
            is_in_exchange,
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
        seen: &Sighting,
        request: Rc<Request>,
    ) {
        if seen.flow == Flow::Read {
            self.timeline
                .push(time.max(opened), Step::Received { call, by: seen.pid, thread: seen.thread, request });
        } else if let Some(held) = calls.held_mut(call) {
            held.written = Some(write(seen));
        } else {
            self.timeline.push(opened, Step::SentLate(call, seen.pid));
        }
    }

    fn open_under_same_id(&self, scope: Scope, flow: Flow, id: u64, class: Class) -> Option<Handle<Pending>> {
        // Until a reply shows otherwise, a channel may be a log of requests, or its replies unread.
        if !class.is_paired && !matches!(scope, Scope::Session(..)) {
            return None;
        }
        let latest = self.open.calls.get(self.open.index.get_reversed(Key::Id(scope, flow, id)).next()?)?;
        (!latest.is_closed && !latest.is_in_doubt).then_some(latest.handle)
    }

    fn take_ended_twin(&mut self, twin: &Twin) -> Option<(Handle<Call>, Time)> {
        let mut calls = self.ended.remove(twin)?;
        let oldest = calls.remove(0);
        if !calls.is_empty() {
            self.ended.insert(*twin, calls);
        }
        Some(oldest)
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
