//! The request of an exchange: what it is, and so how its response is to be read.

use std::rc::Rc;

use super::state::{Expect, OpenExchange, new_body};
use crate::{
    decode::{
        framing::{headers::header, json::Cursor, sse::Event},
        http::{body::Body, grpc, head::Verb},
        protocols::{a2a, jsonrpc::Params},
        sink::Sink,
        spans,
    },
    wire::{
        BodyEnd, Direction, Encoding, Exchange, Flow, GapReason, Message, Observation, Protocol, Request,
        Role, Route,
    },
};

impl OpenExchange {
    pub fn requested(raw: &httparse::Request, claimed: Option<Self>, sink: &mut Sink) -> Self {
        let mut exchange = claimed.unwrap_or_else(|| Self::orphan(sink));
        let head = sink.shared.servers.read(raw, sink.at, &sink.shared.interpreter.digester);
        exchange.route.server = head.server.clone();
        exchange.route.session = exchange.route.session.or(head.session);
        exchange.route.is_legacy_sse |= head.is_legacy_sse;
        exchange.export = spans::encoding(raw.path.unwrap_or_default(), header(raw.headers, "content-type"));
        let body = new_body(raw.headers, sink);
        exchange.request_body = if exchange.export.is_some() { body.into_binary() } else { body };
        if head.grpc.is_some() {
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
        body.push(bytes, &mut |event| match event {
            Event::Message(message) => self.read_grpc_request(message, sink),
            Event::Endpoint(_) => {}
            Event::Lost(reason, bytes) => sink.lost(reason, bytes),
        });
        self.request_body = body;
        // An upload is served from its first byte.
        let is_awaited =
            if self.route.is_grpc { !self.has_grpc_request } else { self.request_body.json().is_some() };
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

    fn read_grpc_request(&mut self, message: &[u8], sink: &mut Sink) {
        let Some(head) = &mut self.head else { return };
        match head.grpc {
            Some(grpc::Method::A2a(method)) => match method.read_request(message, &mut head.request) {
                Some(()) => self.has_grpc_request = true,
                None => sink.lost(GapReason::Malformed, message.len() as u64),
            },
            Some(grpc::Method::Export) => sink.spans(message, Encoding::Protobuf),
            None => {}
        }
    }

    fn announce(&mut self, sink: &mut Sink) {
        let Some(head) = &self.head else { return };
        self.is_announced = true;
        let mut sighting = sink.sighting;
        if let Some((response, _)) = self.early.first().filter(|_| sighting.flow == Flow::Write) {
            sighting.time = sighting.time.min(response.time);
            sighting.began = sighting.began.min(sighting.time);
        }
        let route = Exchange { direction: Direction::ToServer, session: head.session, ..self.route.clone() };
        let (shared, text) = (&mut *sink.shared, self.request_body.json().unwrap_or_default());
        let mut speaks_a2a = false;
        let mut emit = |message: Message| {
            speaks_a2a |= matches!(&message, Message::Request(request) if request.protocol == Protocol::A2a);
            shared.observations.push(Observation::Message(sighting, Route::Http(route.clone()), message));
        };

        self.expect = if shared.interpreter.json_rpc(text, sighting.pid, Some(&head.carried), &mut emit) {
            Expect::JsonRpc
        } else if let Some(grpc::Method::A2a(method)) = head.grpc.filter(|_| self.has_grpc_request) {
            emit(Message::Request(Rc::new(head.request.clone())));
            Expect::Grpc(method)
        } else if head.request.protocol == Protocol::A2a {
            // Without its body, a send would seem to name no task, and to be another call than the far end saw.
            if self.route.is_grpc || (head.request.role == Role::Operation && self.request_body.is_ignored())
            {
                let mut plain = Request::new(Protocol::Http, Role::Work, "POST");
                plain.header = head.request.header.clone();
                head.carried.annotate(&mut plain);
                emit(Message::Request(Rc::new(plain)));
                return self.expect = Expect::Nothing;
            }
            let (mut request, mut params) = (head.request.clone(), Params::default());
            params.read(&mut Cursor::new(text), &shared.interpreter.digester);
            a2a::read_params(&mut request, &params);
            emit(Message::Request(Rc::new(request)));
            Expect::Rest
        } else {
            let push = shared.interpreter.push(text);
            let role = if push.is_some() { Role::Other } else { head.request.role };
            // With no context, a request that is sent tells nothing; one that is received is still served.
            if sighting.flow == Flow::Read || head.request.header.is_some() {
                emit(Message::Request(Rc::new(Request { role, ..head.request.clone() })));
            }
            push.into_iter().for_each(&mut emit);
            match head.verb {
                Verb::Get => Expect::Events,
                // It may have been a call, whose response can hold requests from the server.
                _ if self.has_lost_request_body => Expect::JsonRpc,
                _ => Expect::Nothing,
            }
        };
        if speaks_a2a {
            shared.servers.note_a2a(&self.route.server);
        }
        self.repeat_early(sink);
    }
}
