//! The response of an exchange, which may be seen before its request.

use super::state::{Early, Expect, OpenExchange, new_body};
use crate::{
    decode::{
        buffer::Buffer,
        framing::{
            headers::{header, mentions},
            sse::Event,
        },
        http::{
            body::Body,
            head::{Head, Purpose, Verb},
        },
        models::ModelExchange,
        naming::agent_card,
        protocols::reply,
        sink::Sink,
    },
    wire::{BodyEnd, Failure, Flow, Message, Observation, Outcome, Reply, Route, SessionNews},
};

/// Messages of a response that are kept until its request has been seen whole.
const MAX_EARLY: usize = 64;
const MAX_EARLY_RESULT: usize = 64 << 10;

impl OpenExchange {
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
        let is_stream = mentions(header(raw.headers, "content-type"), "text/event-stream");
        let is_wanted = match self.expect {
            Expect::Nothing => false,
            Expect::Events => is_stream,
            Expect::JsonRpc | Expect::Replies => true,
            Expect::Model | Expect::AgentCard => (200..300).contains(&status),
        };
        if self.expect == Expect::Model {
            self.begin_model_reply(is_wanted.then_some(raw.headers), sink);
        } else if is_wanted
            && (self.route.is_grpc || mentions(header(raw.headers, "content-type"), "application/grpc"))
        {
            self.response_body = Body::grpc(&sink.shared.budget);
        } else if is_wanted {
            self.response_body =
                new_body(raw.headers, self.is_announced && (200..300).contains(&status), sink);
        }
        self.respond(Message::Response { status, is_stream, session }, sink);
        !matches!(
            (status, verb),
            (101 | 204 | 304, _) | (_, Some(Verb::Head)) | (200..300, Some(Verb::Connect))
        )
    }

    /// With no headers, the model has refused.
    fn begin_model_reply(&mut self, headers: Option<&[httparse::Header]>, sink: &mut Sink) {
        let Some(headers) = headers else {
            return self.model.take().into_iter().for_each(|model| model.refuse(sink));
        };
        self.response_body = new_body(headers, true, sink).into_model_reply(headers, &sink.shared.budget);
        self.model.get_or_insert_with(|| ModelExchange::new(sink));
    }

    /// A response whose content type is unknown has turned out to be a stream of events.
    pub fn expect_events(&mut self, sink: &mut Sink) {
        let is_grpc_call = self.expect == Expect::Replies && self.route.is_grpc;
        if self.expect != Expect::Nothing && !is_grpc_call {
            self.response_body = Body::events(&sink.shared.budget);
        }
    }

    pub fn grpc_status(&mut self, status: &str, sink: &mut Sink) {
        if status != "0" {
            self.respond(Message::Reply(Reply::failed(None, status.parse().ok().map(Failure::Grpc))), sink);
        }
    }

    pub(super) fn take_response_body(&mut self, bytes: &[u8], sink: &mut Sink) {
        let mut body = std::mem::replace(&mut self.response_body, Body::IGNORED);
        body.push(bytes, &mut |event| match event {
            Event::Message(text) => self.read_response(text, sink),
            Event::Endpoint(url) => self.open_legacy_session(url, sink),
            Event::Lost(reason, bytes) => sink.lost(reason, bytes),
        });
        self.response_body = body;
    }

    pub fn read_whole_response(&mut self, sink: &mut Sink) {
        let body = std::mem::replace(&mut self.response_body, Body::IGNORED);
        if let Some(text) = body.json().filter(|text| !text.is_empty()) {
            self.read_response(text, sink);
        }
    }

    pub fn end_response(&mut self, ending: BodyEnd, sink: &mut Sink) {
        if std::mem::replace(&mut self.is_answered, true) {
            return;
        }
        let ending = if ending == BodyEnd::Cut { self.explain_cut(sink) } else { ending };
        let last_event = self.response_body.last_event_id().map(|id| sink.shared.interpreter.digester.of(id));
        if ending == BodyEnd::Whole {
            self.read_whole_response(sink);
        }
        self.response_body = Body::IGNORED;
        if let Some(model) = &mut self.model {
            model.end(ending == BodyEnd::Whole, sink);
        }
        let is_get = self.head.as_ref().is_some_and(|head| head.verb == Verb::Get);
        let ends_session = is_get && self.route.is_legacy_sse && ending != BodyEnd::Lost;
        if ends_session && let Some(session) = self.route.session {
            sink.shared.servers.retract(&self.route.server, session);
        }
        self.respond(Message::ExchangeEnd { ending, ends_session, last_event }, sink);
    }

    /// A client that has all of a reply need not wait for its framing to end.
    fn explain_cut(&self, sink: &Sink) -> BodyEnd {
        let is_by_server = match sink.sighting.flow {
            Flow::Read => !sink.is_closed_here,
            Flow::Write => sink.is_closed_here && !self.is_deserted,
        };
        match (self.response_body.is_whole_json(), is_by_server) {
            (true, _) => BodyEnd::Whole,
            (false, true) => BodyEnd::Broken,
            (false, false) => BodyEnd::Cut,
        }
    }

    pub fn deserted(&mut self, sink: &mut Sink) {
        self.is_deserted = true;
        if !self.is_answered {
            self.respond(Message::Deserted, sink);
        }
    }

    pub(super) fn repeat_early(&mut self, sink: &mut Sink) {
        for (sighting, early) in std::mem::take(&mut self.early) {
            let message = match early {
                Early::Message(message) => Some(message),
                Early::Result(result) => self.read_result(&result, sink).map(Message::Reply),
            };
            let route = Route::Http(self.route.clone());
            sink.shared.observations.extend(message.map(|it| Observation::Message(sighting, route, it)));
        }
    }

    /// A result that has no envelope, if the request was of a protocol that answers so.
    fn read_result(&self, bytes: &[u8], sink: &Sink) -> Option<Reply> {
        if self.expect != Expect::Replies {
            return None;
        }
        Some(self.head.as_ref()?.bodies.as_ref()?.reply(bytes, &sink.shared.interpreter.digester))
    }

    fn read_response(&mut self, text: &[u8], sink: &mut Sink) {
        if let Some(Head { purpose: Purpose::AgentCard(base), server, .. }) = &self.head {
            let card = agent_card::read(text, server.authority, base, &sink.shared.interpreter.digester);
            return sink
                .shared
                .observations
                .extend(card.map(|it| Observation::Card(sink.sighting.time, it.into())));
        }
        if let Some(model) =
            self.model.as_mut().filter(|it| self.expect == Expect::Model || it.is_recognised())
        {
            return model.read(text, sink);
        }
        if let Some(reply) = self.read_result(text, sink) {
            let message = sink.annotated(Message::Reply(reply), text);
            return self.respond(message, sink);
        }
        let mut messages = smallvec::SmallVec::<[Message; 1]>::new();
        let is_json_rpc =
            sink.shared.interpreter.recurring_json_rpc(text, sink.at.pid, |it| messages.push(it));
        // Its prompt was sent before the attach, or is yet to be seen.
        if !is_json_rpc && !self.is_announced && sink.sighting.flow == Flow::Read {
            self.model.get_or_insert_with(|| ModelExchange::new(sink)).read(text, sink);
        }
        if !is_json_rpc && self.has_room_for_early() && text.len() <= MAX_EARLY_RESULT {
            let mut result = Buffer::new(&sink.shared.budget);
            self.early.extend(result.push(text).ok().map(|()| (sink.sighting, Early::Result(result))));
        }
        // Its client may take it for the reply, and use the id again.
        if !is_json_rpc
            && self.expect == Expect::JsonRpc
            && self.route.session.is_some()
            && reply::resembles(text)
        {
            messages.push(Message::Reply(Reply::new(None, Outcome::Unanswered)));
        }
        for message in messages {
            let message = sink.annotated(message, text);
            self.respond(message, sink);
        }
    }

    fn open_legacy_session(&mut self, url: &[u8], sink: &mut Sink) {
        let session =
            sink.shared.servers.announce(&self.route.server, url, &sink.shared.interpreter.digester);
        (self.route.session, self.route.is_legacy_sse) = (Some(session), true);
    }

    /// What comes before its request is said again after it.
    fn respond(&mut self, message: Message, sink: &mut Sink) {
        if self.has_room_for_early() && !matches!(message, Message::Request(_)) {
            self.early.push((sink.sighting, Early::Message(message.clone())));
        }
        sink.emit(Route::Http(self.route.clone()), message);
    }

    fn has_room_for_early(&self) -> bool {
        !self.is_announced && self.early.len() < MAX_EARLY
    }
}
