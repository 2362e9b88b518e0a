//! One end of a WebSocket connection. Its JSON-RPC messages count as lines do, so the connection is their session.

mod deflate;
mod envelopes;
mod frames;
mod header;
pub mod signs;
pub mod unread;
mod upgrade;

use std::{rc::Rc, time::Duration};

use deflate::{MAX_WINDOW, Window};
use frames::{Frame, Frames};
pub use unread::Unread;
use upgrade::Opening;
pub use upgrade::Terms;

use super::head::Head;
use crate::{
    decode::{buffer::Budget, framing::framer::trim, models::Dialogue, protocols::reply, sink::Sink},
    wire::{Flow, GapReason, Message, Outcome, Protocol, Reply, Route, Time},
};

/// The model doubts a process for much longer than this, so it need not be told of every message.
const DOUBT_INTERVAL: Duration = Duration::from_secs(5);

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
    next_doubt: Time,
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
            connection.messages.unreadable(Unread::Adrift, sink);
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
        let (is_mcp, dialogue) = (terms.is_mcp, Dialogue::default());
        Self {
            frames,
            messages: Messages {
                from_client,
                opening,
                is_mcp,
                has_json_rpc: false,
                has_reported_gap: false,
                next_doubt: Time::default(),
                dialogue,
            },
        }
    }

    pub fn bytes(&mut self, bytes: &[u8], sink: &mut Sink) {
        let Self { frames, messages } = self;
        frames[sink.at.flow as usize].push(bytes, sink.at.time, &mut |frame| messages.frame(frame, sink));
    }

    /// How many of the flow's next bytes are of no use.
    pub fn unwanted_ahead(&self, flow: Flow) -> u64 {
        self.frames[flow as usize].unwanted_ahead()
    }

    pub fn gap(&mut self, length: u64, sink: &mut Sink) {
        if length > self.unwanted_ahead(sink.at.flow) {
            self.messages.dialogue.lose_track(sink);
        }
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
            Frame::Binary(start) => self.pass_over(start, false, sink),
            Frame::Unreadable => self.unreadable(Unread::Adrift, sink),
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
            sink.shared.unread_websockets.recover(sink.at, Unread::Foreign);
            // The members of a batch are not searched.
            let text = if text.starts_with(b"{") { text } else { &[] };
            messages.into_iter().for_each(|message| self.emit(message, text, sink));
        } else if self.has_json_rpc && reply::resembles(text) {
            sink.emit(Route::Lines, Message::Reply(Reply::new(None, Outcome::Unanswered)));
        } else {
            let is_of_model = self.dialogue.read(text, sink);
            self.pass_over(text, is_of_model, sink);
        }
    }

    /// Takes a message that is no call, or the start of one.
    fn pass_over(&mut self, message: &[u8], is_of_model: bool, sink: &mut Sink) {
        let is_binary_mcp = self.is_mcp && str::from_utf8(message).is_err();
        if is_binary_mcp || envelopes::hides_call(message, is_of_model) {
            return self.unreadable(Unread::Foreign, sink);
        }
        sink.shared.unread_websockets.recover(sink.at, Unread::Adrift);
        // Nothing shows when such a job ends, so any later call of the process may be made for it.
        // Only at a model's client does the exchange give such a call its cause.
        let has_cause = is_of_model && sink.at.flow != self.from_client;
        if !has_cause && self.next_doubt <= sink.at.time && self.may_bring_job(message, sink.at.flow) {
            self.next_doubt = sink.at.time + DOUBT_INTERVAL;
            sink.shared.unseen(sink.at);
        }
    }

    /// A server may work for whatever its client says. A client mostly gets news, unless that has a context.
    fn may_bring_job(&self, message: &[u8], flow: Flow) -> bool {
        let has_context = || memchr::memmem::find(message, b"traceparent").is_some();
        flow == Flow::Read && ((self.from_client == flow && !self.has_json_rpc) || has_context())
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

    /// The connection counts as one gap, however many of its messages are unread.
    fn unreadable(&mut self, why: Unread, sink: &mut Sink) {
        sink.shared.unread_websockets.note(sink.at, why);
        self.dialogue.lose_track(sink);
        sink.shared.unseen(sink.at);
        if !std::mem::replace(&mut self.has_reported_gap, true)
            && sink.shared.connections.claim_unreadable(sink.at)
        {
            sink.shared.gap(GapReason::Websocket, sink.at, None);
        }
    }
}
