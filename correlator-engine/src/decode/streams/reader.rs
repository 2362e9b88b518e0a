//! Takes the frames of one flow to the interpreter or to the HTTP conversation.

use super::{
    content::{Content, Nature},
    framed::Framed,
};
use crate::{
    decode::{
        framing::{
            frames::Frames,
            headers::{header, mentions},
        },
        http::{
            conversation::Conversation,
            http2::{self, Start},
            websocket::{self, Terms, Unread},
        },
        naming::test_marker,
        protocols::reply,
        shared::Shared,
        sink::Sink,
    },
    wire::{
        BodyEnd, Endpoints, Flow, GapReason, Message, Observation, Outcome, Position, Reply, Route, Sighting,
        Time,
    },
};

const STANDARD_OUTPUT: u32 = 1;

pub struct Reader<'a> {
    at: &'a Position,
    began: Time,
    pub content: &'a mut Content,
    shared: &'a mut Shared,
}

impl<'a> Reader<'a> {
    pub fn new(at: &'a Position, began: Time, content: &'a mut Content, shared: &'a mut Shared) -> Self {
        Self { at, began, content, shared }
    }

    pub fn sink(&mut self) -> Sink<'_> {
        let incoming = self.content.incoming;
        let (at, channels) = (self.at, [incoming, incoming.reverse().unwrap_or(incoming)]);
        let channel = channels[at.flow as usize];
        let sighting = Sighting {
            began: self.began,
            time: at.time,
            pid: at.pid.into(),
            thread: at.thread,
            stream: at.stream,
            flow: at.flow,
            channel,
            tls: at.is_decrypted(),
            is_untied: at.is_untied(),
            is_printed: at.flow == Flow::Write && at.descriptor == STANDARD_OUTPUT,
            ports: at.ports(),
        };
        Sink { at, sighting, channels, is_closed_here: self.content.is_closed_here, shared: self.shared }
    }

    pub fn converse<T>(&mut self, act: impl FnOnce(&mut Conversation, &mut Sink) -> T) -> T {
        self.recognise(Nature::Http);
        let mut conversation = self.content.conversation.take().unwrap_or_else(|| Conversation::new().into());
        let result = act(&mut conversation, &mut self.sink());
        self.content.conversation = Some(conversation);
        result
    }

    /// Does nothing unless the stream is HTTP/2 or WebSocket.
    pub fn with_frames(&mut self, act: impl FnOnce(&mut Framed, &mut Sink)) {
        if let Some(mut connection) = self.content.framed.take() {
            act(&mut connection, &mut self.sink());
            self.content.framed = Some(connection);
        }
    }

    pub fn begin_http2(&mut self, start: Start) {
        self.begin_frames(Framed::Http2(http2::Connection::new(start, &self.shared.budget)));
    }

    /// The bytes in hand are frames of a connection that was open before the attach.
    pub fn find_websocket(&mut self, is_from_client: bool) {
        let from_client = if is_from_client { self.at.flow } else { self.at.flow.opposite() };
        let connection =
            websocket::Connection::found(from_client, self.content.has_unframed, &mut self.sink());
        self.begin_frames(Framed::WebSocket(connection.into()));
    }

    fn begin_frames(&mut self, framed: Framed) {
        self.recognise(Nature::Framed);
        self.content.framed = Some(framed.into());
    }

    fn upgrade(&mut self, headers: &[httparse::Header]) {
        let Some(terms) = Terms::of(headers) else {
            if mentions(header(headers, "upgrade"), "websocket") {
                self.shared.unread_websockets.note(self.at, Unread::Foreign);
            }
            return self.content.give_up(GapReason::Websocket, self.at, self.shared);
        };
        let connection = self.converse(|conversation, sink| {
            websocket::Connection::upgraded(terms, conversation.take_upgrading_head(), sink)
        });
        self.begin_frames(Framed::WebSocket(connection.into()));
    }

    /// Returns whether it was a message. With `may_recur`, the other end may bring the same text.
    pub fn read_line(&mut self, line: &[u8], may_recur: bool) -> bool {
        let (text, is_event) = match line.strip_prefix(b"data:") {
            Some(data) if self.at.ends != Endpoints::Pipe => (data.trim_ascii_start(), true),
            // In HTTP, this is a body whose head was lost, and with it the session and the context.
            _ if self.content.nature == Nature::Http => return false,
            _ => (line, false),
        };
        let Sink { sighting, shared, .. } = self.sink();
        let first = shared.observations.len();
        let emit = |message| {
            let route = if is_event { Route::Events } else { Route::Lines };
            shared.observations.push(Observation::Message(sighting, route, message));
        };
        let is_message = if may_recur {
            shared.interpreter.recurring_json_rpc(text, sighting.pid.pid, emit)
        } else {
            shared.interpreter.json_rpc(text, sighting.pid.pid, None, emit)
        };
        if let [Observation::Message(_, _, message)] = &mut shared.observations[first..] {
            let end = (sighting.pid.pid, sighting.flow);
            shared.matcher.annotate(message, text, end, None, &shared.interpreter.digester);
        } else if is_message
            && sighting.flow == Flow::Write
            && let Some(marker) = test_marker::read(text)
        {
            shared.observations.push(Observation::Process(sighting.time, sighting.pid, marker));
        }
        if is_message && self.content.nature != Nature::Http {
            self.recognise(Nature::Lines);
        } else if self.content.nature == Nature::Lines && reply::resembles(text) {
            self.sink().emit(Route::Lines, Message::Reply(Reply::new(None, Outcome::Unanswered)));
        }
        is_message
    }

    fn recognise(&mut self, nature: Nature) {
        if self.content.nature != nature
            && !matches!(self.content.nature, Nature::Unreadable | Nature::Framed)
        {
            self.content.recognise(nature, self.at, self.shared);
        }
    }
}

impl Frames for Reader<'_> {
    fn line(&mut self, line: &[u8]) -> bool {
        self.read_line(line, self.at.ends != Endpoints::Pipe || self.content.has_both_flows)
    }

    fn request(&mut self, head: &httparse::Request) {
        self.converse(|conversation, sink| conversation.request(head, sink));
    }

    fn response(&mut self, head: &httparse::Response) -> bool {
        if head.code == Some(101) && mentions(header(head.headers, "upgrade"), "h2c") {
            let requests = self.at.flow.opposite();
            let first = self.converse(|conversation, _| conversation.take_upgraded());
            self.begin_http2(first.map_or(Start::Unseen, |first| Start::Upgrade(requests, first.into())));
            return false;
        }
        let has_body = self.converse(|conversation, sink| conversation.response(head, sink));
        if head.code == Some(101) {
            self.upgrade(head.headers);
        }
        has_body
    }

    fn body(&mut self, bytes: &[u8]) {
        self.converse(|conversation, sink| conversation.body(bytes, sink));
    }

    fn body_gap(&mut self) {
        self.converse(|conversation, sink| conversation.body_gap(sink.at.flow));
    }

    fn end(&mut self, ending: BodyEnd) {
        self.converse(|conversation, sink| conversation.end(ending, sink));
    }

    fn lost(&mut self, reason: GapReason, bytes: u64) {
        if reason != GapReason::Malformed || self.content.nature == Nature::Http {
            self.sink().lost(reason, bytes);
        }
        if let Some(conversation) = &mut self.content.conversation {
            conversation.lose_count();
        }
    }

    fn http2(&mut self) {
        self.begin_http2(Start::Preface(self.at.flow));
    }
}
