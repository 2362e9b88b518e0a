//! One HTTP request and its response, turned into messages.

use std::rc::Rc;

use super::{
    a2a,
    body::Body,
    framer::header,
    head::{self, Head, Verb},
    json::Cursor,
    jsonrpc::Params,
    reader::Sink,
    spans,
    sse::Event,
};
use crate::{
    event::Flow,
    observation::{
        Ending, Exchange, ExchangeId, Message, Observation, Protocol, Request, Role, Route, SessionNews,
        Sighting,
    },
    record::Direction,
    span::Encoding,
    time::Time,
};

/// Messages of a response that are kept until its request has been seen whole.
const MAX_EARLY: usize = 64;

/// How the response's body is to be read.
#[derive(Clone, Copy, PartialEq)]
enum Expect {
    Nothing,
    JsonRpc,
    /// A GET may open a stream of MCP messages.
    Events,
    Rest,
}

pub struct OpenExchange {
    route: Exchange,
    /// Absent if the request has not been seen.
    head: Option<Head>,
    first_seen: (Time, u32),
    expect: Expect,
    /// The request is an export of spans.
    export: Option<Encoding>,
    request_body: Body,
    response_body: Body,
    /// Whether the model has been told of the request.
    is_announced: bool,
    is_requested: bool,
    has_lost_request_body: bool,
    is_answered: bool,
    early: Vec<(Sighting, Message)>,
}

impl OpenExchange {
    /// A response whose request was lost, came before the attach, or is yet to be seen.
    pub fn orphan(sink: &mut Sink) -> Self {
        sink.shared.exchanges += 1;
        let server =
            head::server(sink.at, sink.at.flow == Flow::Write, None, "", &sink.shared.interpreter.digester);
        let (id, direction) = (ExchangeId(sink.shared.exchanges), Direction::ToClient);
        Self {
            route: Exchange { id, direction, server, session: None, is_legacy_sse: false },
            head: None,
            first_seen: (sink.at.time, sink.at.thread),
            expect: Expect::JsonRpc,
            export: None,
            request_body: Body::IGNORED,
            response_body: Body::IGNORED,
            is_announced: false,
            is_requested: false,
            has_lost_request_body: false,
            is_answered: false,
            early: Vec::new(),
        }
    }

    pub fn requested(raw: &httparse::Request, claimed: Option<Self>, sink: &mut Sink) -> Self {
        let mut exchange = claimed.unwrap_or_else(|| Self::orphan(sink));
        let head = sink.shared.servers.read(raw, sink.at, &sink.shared.interpreter.digester);
        exchange.route.server = head.server.clone();
        exchange.route.session = exchange.route.session.or(head.session);
        exchange.route.is_legacy_sse |= head.is_legacy_sse;
        exchange.export = spans::encoding(raw.path.unwrap_or_default(), header(raw.headers, "content-type"));
        let body = new_body(raw.headers, sink);
        exchange.request_body = if exchange.export.is_some() { body.into_binary() } else { body };
        exchange.head = Some(head);
        exchange
    }

    pub fn is_orphan(&self) -> bool {
        self.head.is_none()
    }

    pub fn first_seen(&self) -> (Time, u32) {
        self.first_seen
    }

    pub fn is_answered(&self) -> bool {
        self.is_answered
    }

    pub fn is_done(&self) -> bool {
        self.is_requested && self.is_answered
    }

    pub fn ignores_body(&self, is_request: bool) -> bool {
        if is_request { self.request_body.is_ignored() } else { self.response_body.is_ignored() }
    }

    /// Returns whether a body can follow.
    pub fn response(&mut self, raw: &httparse::Response, sink: &mut Sink) -> bool {
        let (status, verb) = (raw.code.unwrap_or_default(), self.head.as_ref().map(|head| head.verb));
        let assigned =
            header(raw.headers, "mcp-session-id").map(|id| sink.shared.interpreter.digester.of(id));
        let had_session = self.head.as_ref().is_some_and(|head| head.session.is_some());
        let session = match (status, verb) {
            (200..300, Some(Verb::Delete)) if had_session => SessionNews::Deleted,
            // A server with no stream to offer may answer a GET with 404 too.
            (404, Some(Verb::Other)) if had_session => SessionNews::Refused,
            (200..300, _) if !had_session && assigned.is_some() => {
                self.route.session = assigned;
                SessionNews::Assigned
            }
            _ => SessionNews::None,
        };
        let is_stream = super::framer::mentions(header(raw.headers, "content-type"), "text/event-stream");
        let is_wanted = match self.expect {
            Expect::Nothing => false,
            Expect::Events => is_stream,
            Expect::JsonRpc | Expect::Rest => true,
        };
        if is_wanted {
            self.response_body = new_body(raw.headers, sink);
        }
        self.respond(Message::Response { status, is_stream, session }, sink);
        !matches!(
            (status, verb),
            (101 | 204 | 304, _) | (_, Some(Verb::Head)) | (200..300, Some(Verb::Connect))
        )
    }

    pub fn body(&mut self, is_request: bool, bytes: &[u8], sink: &mut Sink) {
        if is_request {
            self.request_body.push(bytes, &mut |event| {
                if let Event::Lost(reason, bytes) = event {
                    sink.lost(reason, bytes);
                }
            });
            // An upload is served from its first byte.
            if self.request_body.json().is_none() && !self.is_announced {
                self.announce(sink);
            }
            return;
        }
        let mut body = std::mem::replace(&mut self.response_body, Body::IGNORED);
        body.push(bytes, &mut |event| match event {
            Event::Message(text) => self.read_response(text, sink),
            Event::Endpoint(url) => self.open_legacy_session(url, sink),
            Event::Lost(reason, bytes) => sink.lost(reason, bytes),
        });
        self.response_body = body;
    }

    pub fn body_gap(&mut self, is_request: bool, sink: &mut Sink) {
        self.has_lost_request_body |= is_request;
        if let Err(reason) = if is_request { self.request_body.gap() } else { self.response_body.gap() } {
            sink.shared.gap(reason, sink.at, None);
        }
    }

    pub fn end_request(&mut self, ending: Ending, sink: &mut Sink) {
        self.has_lost_request_body |= ending == Ending::Lost;
        if ending != Ending::Whole {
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

    pub fn end_response(&mut self, ending: Ending, sink: &mut Sink) {
        if std::mem::replace(&mut self.is_answered, true) {
            return;
        }
        let body = std::mem::replace(&mut self.response_body, Body::IGNORED);
        if let Some(text) = body.json().filter(|text| ending == Ending::Whole && !text.is_empty()) {
            self.read_response(text, sink);
        }
        let is_get = self.head.as_ref().is_some_and(|head| head.verb == Verb::Get);
        let ends_session = is_get && self.route.is_legacy_sse && ending != Ending::Lost;
        self.respond(Message::ExchangeEnd { ending, ends_session }, sink);
    }

    pub fn deserted(&mut self, sink: &mut Sink) {
        if !self.is_answered {
            self.respond(Message::Deserted, sink);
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
        } else if head.request.protocol == Protocol::A2a {
            // Without its body, a send would seem to name no task, and to be another call than the far end saw.
            if head.request.role == Role::Operation && self.request_body.is_ignored() {
                let plain = Request::new(Protocol::Http, Role::Work, "POST");
                emit(Message::Request(Rc::new(Request { header: head.request.header.clone(), ..plain })));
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
        for (sighting, message) in self.early.drain(..) {
            shared.observations.push(Observation::Message(
                sighting,
                Route::Http(self.route.clone()),
                message,
            ));
        }
    }

    fn read_response(&mut self, text: &[u8], sink: &mut Sink) {
        if self.expect == Expect::Rest {
            let reply = sink.shared.interpreter.rest_reply(text);
            return self.respond(Message::Reply(reply), sink);
        }
        let mut messages = smallvec::SmallVec::<[Message; 1]>::new();
        sink.shared.interpreter.json_rpc(text, sink.at.pid, None, |message| messages.push(message));
        messages.into_iter().for_each(|message| self.respond(message, sink));
    }

    fn open_legacy_session(&mut self, url: &[u8], sink: &mut Sink) {
        let session =
            sink.shared.servers.announce(&self.route.server, url, &sink.shared.interpreter.digester);
        (self.route.session, self.route.is_legacy_sse) = (Some(session), true);
    }

    /// What comes before its request is said again after it.
    fn respond(&mut self, message: Message, sink: &mut Sink) {
        if !self.is_announced && !matches!(message, Message::Request(_)) && self.early.len() < MAX_EARLY {
            self.early.push((sink.sighting, message.clone()));
        }
        sink.emit(Route::Http(self.route.clone()), message);
    }
}

fn new_body(headers: &[httparse::Header], sink: &mut Sink) -> Body {
    Body::new(headers, &sink.shared.budget).unwrap_or_else(|reason| {
        sink.shared.gap(reason, sink.at, None);
        Body::IGNORED
    })
}
