//! One end of a WebSocket connection. Its JSON-RPC messages count as lines do, so the connection is their session.

mod deflate;
mod frames;
mod header;
pub mod signs;
mod upgrade;

use std::rc::Rc;

use deflate::{MAX_WINDOW, Window};
use frames::{Frame, Frames};
use upgrade::Opening;
pub use upgrade::Terms;

use super::head::Head;
use crate::{
    decode::{buffer::Budget, framing::framer::trim, models::Dialogue, protocols::reply, sink::Sink},
    wire::{Flow, GapReason, Message, Outcome, Protocol, Reply, Route},
};

pub struct Connection {
    /// Indexed by flow.
    frames: [Frames; 2],
    messages: Messages,
}

struct Messages {
    opening: Opening,
    from_client: Flow,
    /// The subprotocol says so.
    is_mcp: bool,
    has_json_rpc: bool,
    has_reported_gap: bool,
    dialogue: Dialogue,
}

impl Connection {
    /// The response that agrees to the upgrade is in hand.
    pub fn upgraded(terms: Terms, request: Option<Head>, sink: &Sink) -> Self {
        let from_client = sink.at.flow.opposite();
        let opening = request.map_or_else(|| Opening::unseen(from_client == Flow::Read, sink), Opening::of);
        Self::new(terms, from_client, opening, &sink.shared.budget)
    }

    /// It was open before the attach. With `has_missed`, bytes have gone by that were not known for frames.
    pub fn found(from_client: Flow, has_missed: bool, sink: &mut Sink) -> Self {
        let terms = Terms { windows: [MAX_WINDOW; 2], is_mcp: false };
        let opening = Opening::unseen(from_client == Flow::Read, sink);
        let mut connection = Self::new(terms, from_client, opening, &sink.shared.budget);
        connection.frames.iter_mut().for_each(Frames::lose_place);
        if has_missed {
            connection.messages.unreadable(sink);
        }
        connection
    }

    fn new(terms: Terms, from_client: Flow, opening: Opening, budget: &Budget) -> Self {
        let frames = std::array::from_fn(|flow| {
            let is_from_client = flow == from_client as usize;
            Frames::new(
                Window::new(terms.windows[usize::from(!is_from_client)], budget),
                is_from_client,
                budget,
            )
        });
        let (is_mcp, dialogue) = (terms.is_mcp, Dialogue::new(budget));
        Self {
            frames,
            messages: Messages {
                from_client,
                opening,
                is_mcp,
                has_json_rpc: false,
                has_reported_gap: false,
                dialogue,
            },
        }
    }

    pub fn bytes(&mut self, bytes: &[u8], sink: &mut Sink) {
        let Self { frames, messages } = self;
        frames[sink.at.flow as usize].push(bytes, sink.at.time, &mut |frame| messages.frame(frame, sink));
    }

    pub fn gap(&mut self, length: u64, sink: &mut Sink) {
        self.messages.dialogue.lose_track(sink);
        self.frames[sink.at.flow as usize].gap(length, &mut |frame| self.messages.frame(frame, sink));
    }

    pub fn hang_up(&mut self, sink: &mut Sink) {
        if sink.at.flow == Flow::Read {
            self.messages.dialogue.lose_track(sink);
        }
        if self.messages.has_json_rpc {
            sink.emit(Route::Lines, Message::Hangup);
        }
    }

    pub fn abandon(&mut self, sink: &mut Sink) {
        self.messages.dialogue.lose_track(sink);
        if !self.frames.iter().all(Frames::is_between_messages) {
            sink.shared.unseen(sink.at);
        }
    }
}

impl Messages {
    fn frame(&mut self, frame: Frame, sink: &mut Sink) {
        match frame {
            Frame::Message(text, began) => {
                sink.sighting.began = began;
                self.read(trim(text), sink);
            }
            Frame::Unreadable => self.unreadable(sink),
            Frame::Lost(reason, bytes) => {
                self.dialogue.lose_track(sink);
                sink.lost(reason, bytes);
            }
        }
    }

    fn read(&mut self, text: &[u8], sink: &mut Sink) {
        let mut messages = smallvec::SmallVec::<[Message; 1]>::new();
        if sink.shared.interpreter.json_rpc(text, sink.at.pid, None, |message| messages.push(message)) {
            self.has_json_rpc = true;
            // The members of a batch are not searched.
            let text = if text.starts_with(b"{") { text } else { &[] };
            messages.into_iter().for_each(|message| self.emit(message, text, sink));
        } else if self.has_json_rpc && reply::resembles(text) {
            sink.emit(Route::Lines, Message::Reply(Reply::new(None, Outcome::Unanswered)));
        } else if !self.dialogue.read(text, sink) && self.may_hide_call(text) {
            self.unreadable(sink);
        }
    }

    fn emit(&self, mut message: Message, text: &[u8], sink: &mut Sink) {
        let is_from_client = sink.at.flow == self.from_client;
        if let Message::Request(request) = &mut message {
            let request = Rc::make_mut(request);
            self.opening.annotate(request, is_from_client);
            if self.is_mcp && request.protocol == Protocol::Unknown {
                request.protocol = Protocol::Mcp;
            }
        }
        let (shared, around) = (&mut *sink.shared, is_from_client.then_some(&self.opening.surroundings));
        let end = (sink.at.pid, sink.at.flow);
        shared.matcher.annotate(&mut message, text, end, around, &shared.interpreter.digester);
        sink.emit(Route::Lines, message);
    }

    /// JSON-RPC may be in an envelope, as under Socket.IO, or in another encoding. Gemini Live's asks are not read.
    fn may_hide_call(&self, text: &[u8]) -> bool {
        let has = |word: &str| memchr::memmem::find(text, word.as_bytes()).is_some();
        if self.is_mcp && str::from_utf8(text).is_err() {
            return true;
        }
        (has("jsonrpc") && has("method")) || (has(r#""toolCall""#) && has(r#""functionCalls""#))
    }

    /// The connection counts as one gap, however many of its messages are unread.
    fn unreadable(&mut self, sink: &mut Sink) {
        self.dialogue.lose_track(sink);
        sink.shared.unseen(sink.at);
        if !std::mem::replace(&mut self.has_reported_gap, true)
            && sink.shared.connections.claim_unreadable(sink.at)
        {
            sink.shared.gap(GapReason::Websocket, sink.at, None);
        }
    }
}
