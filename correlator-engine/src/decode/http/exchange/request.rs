//! The request of an exchange: what it is, and so how its response is to be read.

use std::rc::Rc;

use smallvec::SmallVec;

use super::state::{Expect, OpenExchange, new_body};
use crate::{
    decode::{
        content::strings::{self, Text},
        digest::Digester,
        framing::{framer::trim, headers::header, json::Value, sse::Event},
        http::{
            body::Body,
            head::{Head, Purpose, Typed, Verb},
            servers::split_target,
        },
        models::ModelExchange,
        naming::user_agent,
        protocols::{interpret::Around, registry},
        sink::Sink,
        spans,
    },
    wire::{
        BodyEnd, Direction, Encoding, Exchange, Flow, GapReason, Message, Observation, ProcessChange,
        Protocol, Request, Role, Route, Sighting, Software,
    },
};

impl OpenExchange {
    pub fn requested(raw: &httparse::Request, claimed: Option<Self>, sink: &mut Sink) -> Self {
        let mut exchange = claimed.unwrap_or_else(|| Self::orphan(sink));
        let head = Head::read(raw, sink.at, &mut sink.shared.servers, &sink.shared.interpreter.digester);
        note_user_agent(raw.headers, sink);
        exchange.route.server = head.server.clone();
        exchange.route.session = exchange.route.session.or(head.session);
        exchange.route.is_legacy_sse |= head.is_legacy_sse;
        exchange.export = spans::encoding(raw.path.unwrap_or_default(), header(raw.headers, "content-type"));
        exchange.route.resumes = head.last_event_id;
        let is_awaited = exchange.export.is_some() || head.bodies.is_some() || head.carried.is_mcp;
        let body = new_body(raw.headers, is_awaited, sink);
        let is_typed = matches!(head.searched, Some((_, Typed::Text | Typed::Form)));
        exchange.request_body = if exchange.export.is_some() || is_typed { body.into_binary() } else { body };
        if head.is_grpc() {
            (exchange.route.is_grpc, exchange.request_body) = (true, Body::grpc(&sink.shared.budget));
        }
        exchange.head = Some(head);
        exchange
    }

    /// Places a request on an HTTP/2 connection.
    pub fn set_stream(&mut self, stream: u32, has_unknown_headers: bool) {
        self.route.stream = Some(stream);
        if let Some(head) = &mut self.head {
            head.carried.has_unknown_headers = has_unknown_headers;
            head.request.has_unknown_headers = has_unknown_headers;
        }
    }

    pub(super) fn take_request_body(&mut self, bytes: &[u8], sink: &mut Sink) {
        let mut body = std::mem::replace(&mut self.request_body, Body::IGNORED);
        if let Some(head) = self.head.as_mut().filter(|head| head.awaits_shape && !body.is_grpc()) {
            // A gRPC message begins with a flag that says whether it is compressed.
            head.awaits_shape = matches!(bytes, [0 | 1, ..]) && !self.has_lost_request_body;
            if head.awaits_shape {
                body = Body::grpc(&sink.shared.budget);
            }
        }
        let may_be_foreign = self.awaits_shape();
        body.push(bytes, &mut |event| match event {
            // The connection counts as a gap already, and this may not even be gRPC.
            Event::Lost(..) if may_be_foreign && !self.route.is_grpc => self.learn_from_shape(&[], sink),
            Event::Message(message) => self.read_grpc_request(message, sink),
            Event::Endpoint(_) => {}
            Event::Lost(reason, bytes) => sink.lost(reason, bytes),
        });
        if !may_be_foreign || self.route.is_grpc || self.awaits_shape() {
            self.request_body = body;
        }
        // An upload is served from its first byte.
        let is_awaited = if self.route.is_grpc {
            !self.has_grpc_request
        } else {
            self.awaits_shape() || self.request_text().is_some()
        };
        if !is_awaited && !self.is_announced {
            self.announce(sink);
        }
    }

    pub fn end_request(&mut self, ending: BodyEnd, sink: &mut Sink) {
        self.has_lost_request_body |= ending == BodyEnd::Lost;
        if ending != BodyEnd::Whole {
            self.request_body = Body::IGNORED;
        }
        if !self.is_announced {
            self.announce(sink);
        }
        if let Some((body, encoding)) = self.request_body.binary().zip(self.export) {
            sink.spans(body, encoding);
        }
        (self.request_body, self.is_requested) = (Body::IGNORED, true);
    }

    fn awaits_shape(&self) -> bool {
        self.head.as_ref().is_some_and(|head| head.awaits_shape)
    }

    /// Does nothing unless this is the first message of a request whose path is unknown.
    fn learn_from_shape(&mut self, message: &[u8], sink: &mut Sink) {
        let Some(head) = self.head.as_mut().filter(|head| head.awaits_shape) else { return };
        head.awaits_shape = false;
        self.route.is_grpc = head.learn_from_shape(message, &sink.shared.interpreter.digester);
        // It may be the cancel of a task whose start was seen.
        if !self.route.is_grpc && sink.shared.servers.speaks_a2a(&self.route.server) {
            sink.shared.unseen(sink.at);
        }
    }

    fn read_grpc_request(&mut self, message: &[u8], sink: &mut Sink) {
        self.learn_from_shape(message, sink);
        let Some(head) = &mut self.head else { return };
        if head.is_grpc_export {
            sink.spans(message, Encoding::Protobuf);
        } else if let Some(bodies) = &head.bodies
            && bodies.is_grpc()
        {
            match bodies.request(message, &mut head.request, &sink.shared.interpreter.digester) {
                Some(()) => self.has_grpc_request = true,
                None => sink.lost(GapReason::Malformed, message.len() as u64),
            }
        }
    }

    fn announce(&mut self, sink: &mut Sink) {
        let Some(head) = &self.head else { return };
        self.is_announced = true;
        let mut sighting = sink.sighting;
        // A write can be seen late, and a server can answer before it has read the body.
        if let Some((response, _)) = self.early.first() {
            sighting.time = sighting.time.min(response.time);
            sighting.began = sighting.began.min(sighting.time);
        }
        let route = Exchange { direction: Direction::ToServer, session: head.session, ..self.route.clone() };
        let mut model = self.model.take();
        let text = self.request_text().unwrap_or_default();
        let parent = head.request.header.as_ref().and_then(|context| context.traced_parent());
        let is_prompt = matches!(head.purpose, Purpose::MayPrompt)
            && ModelExchange::prompt(&mut model, text, parent, sighting.time, sink);
        let text = if is_prompt { &[] } else { text };
        let shared = &mut *sink.shared;
        let mut messages = SmallVec::<[Message; 1]>::new();
        let mut emit = |message| messages.push(message);

        let around = Around {
            carried: &head.carried,
            spelling: head.request.spelling,
            target: [head.server.endpoint, head.query],
        };
        let expect = if shared.interpreter.json_rpc(text, sighting.pid.pid, Some(around), &mut emit) {
            Expect::JsonRpc
        } else if head.bodies.is_some() {
            let call = self.call(head, &shared.interpreter.digester);
            let expect = if call.is_some() { Expect::Replies } else { Expect::Nothing };
            emit(Message::Request(Rc::new(call.unwrap_or_else(|| unread_call(head)))));
            expect
        } else {
            let notification =
                registry::ask(|parser| parser.http_notification(text, &shared.interpreter.digester));
            let role = if notification.is_some() { Role::Other } else { head.request.role };
            // With no context and no caller's credential, a request that is sent tells nothing.
            let is_telling = sighting.flow == Flow::Read
                || (self.export.is_none()
                    && (!head.request.is_bare()
                        || shared.matcher.may_pass_on(sighting.pid.pid, &head.surroundings)));
            if is_telling {
                let searched =
                    head.searched.as_ref().filter(|_| role != Role::Other && self.export.is_none());
                let clues = searched.and_then(|(target, body)| {
                    let (pid, around) = (sighting.pid.pid, &head.surroundings);
                    let texts = || brought(target, *body, text);
                    let exchange = model.as_ref().filter(|_| is_prompt).map(|it| it.origin());
                    match sighting.flow {
                        Flow::Read => shared.matcher.read_request(pid, text.len(), Some(around), texts),
                        Flow::Write => shared.matcher.write_request(pid, around, exchange, texts),
                    }
                });
                emit(Message::Request(Rc::new(Request {
                    role,
                    clues: clues.map(Rc::new),
                    ..head.request.clone()
                })));
            }
            notification.into_iter().for_each(&mut emit);
            match head.verb {
                _ if is_prompt || matches!(head.purpose, Purpose::MayPoll) => Expect::Model,
                _ if matches!(head.purpose, Purpose::AgentCard(_)) => Expect::AgentCard,
                Verb::Get => Expect::Events,
                // It may have been a call, whose response can hold requests from the server.
                _ if self.has_lost_request_body => Expect::JsonRpc,
                _ => Expect::Nothing,
            }
        };
        // The members of a batch are not searched.
        let text = if text.starts_with(b"{") { text } else { &[] };
        for mut message in messages {
            if matches!(&message, Message::Request(request) if request.protocol == Protocol::A2a) {
                shared.servers.note_a2a(&self.route.server);
            }
            if let (Message::Request(request), Some(software)) = (&mut message, &head.client)
                && request.client().is_some()
                && let Some(client) = Rc::make_mut(request).extras.as_mut().and_then(|it| it.client.as_mut())
            {
                client.software = software.clone().joined(&client.software);
            }
            let (end, digester) = ((sighting.pid.pid, sighting.flow), &shared.interpreter.digester);
            shared.matcher.annotate(&mut message, text, end, Some(&head.surroundings), digester);
            shared.observations.push(Observation::Message(sighting, Route::Http(route.clone()), message));
        }
        let is_unread = head.bodies.is_some() && expect == Expect::Nothing;
        (self.expect, self.model) = (expect, model);
        if !is_unread {
            self.repeat_early(sink);
        }
    }

    /// The body so far, if it is one that is read when it is whole.
    fn request_text(&self) -> Option<&[u8]> {
        self.request_body.json().or(self.request_body.binary().filter(|_| self.export.is_none()).map(trim))
    }

    /// The call that a protocol knew by its head, unless its body could not be read.
    fn call(&self, head: &Head, digester: &Digester) -> Option<Request> {
        let mut request = head.request.clone();
        if self.route.is_grpc {
            return self.has_grpc_request.then_some(request);
        }
        if request.role == Role::Operation && self.request_body.is_ignored() {
            return None;
        }
        head.bodies.as_ref()?.request(
            self.request_body.json().unwrap_or_default(),
            &mut request,
            digester,
        )?;
        Some(request)
    }
}

fn note_user_agent(headers: &[httparse::Header], sink: &mut Sink) {
    let (Sighting { time, pid, flow, .. }, shared) = (sink.sighting, &mut *sink.shared);
    if flow == Flow::Write
        && let Some(value) = header(headers, "user-agent")
        && shared.programs.is_news(pid.pid, shared.interpreter.digester.of(value))
        && let software = user_agent::read(value)
        && software != Software::default()
    {
        shared.observations.push(Observation::Process(time, pid, ProcessChange::Announced(software.into())));
    }
}

/// The texts of a plain request. Hand-written clients send JSON under any content type.
fn brought<'a>(target: &'a str, kind: Typed, body: &'a [u8]) -> Vec<Text<'a>> {
    let mut texts = match kind {
        _ if matches!(body, [b'{' | b'[', ..]) => strings::of_json([Value(body)]),
        Typed::Form => strings::of_form(body),
        Typed::Json | Typed::Text => strings::of_plain(body),
    };
    let (path, query) = split_target(target);
    texts.extend(strings::of_form(query.as_bytes()));
    // A path is no text of the user's, but may hold a value.
    texts.push(Text { has_start: false, has_end: false, ..Text::whole(path.as_bytes()) });
    texts
}

/// Without its body, a call would seem to be another than the far end saw. So it counts as plain HTTP.
fn unread_call(head: &Head) -> Request {
    let mut plain = Request::new(Protocol::Http, Role::Work, "POST");
    plain.spelling = head.request.spelling;
    plain.header = head.request.header.clone();
    head.carried.annotate(&mut plain);
    plain
}
