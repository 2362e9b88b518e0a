//! The exchanges with a model on one WebSocket, as its client sees them: OpenAI's Responses and Realtime.
//!
//! Both begin an exchange with `response.create`, and answer with the events of a streamed response.

use compact_str::CompactString;

use super::exchange::ModelExchange;
use crate::{
    decode::{framing::json::Value, sink::Sink},
    wire::{Flow, GapReason},
};

const MAX_OPEN: usize = 256;
/// How the types of the events begin, whichever end sends them. An envelope of another API may have a similar one.
const EVENT_TYPES: &[&str] = &[
    "input_audio_buffer.",
    "response.create",
    "response.cancel",
    "response.completed",
    "response.incomplete",
    "response.failed",
    "response.done",
    "session.update",
    "session.created",
    "conversation.item.",
    "response.in_progress",
    "response.queued",
    "response.output_",
    "response.content_part.",
    "response.function_call_",
    "response.custom_tool_call_",
    "response.mcp_",
    "response.code_interpreter_",
    "response.reasoning_",
    "response.text.",
    "response.audio",
];

struct Turn {
    /// Its `stream_id`. The prompts of one lane are answered in order.
    lane: Option<CompactString>,
    /// Of its reply, once that has begun.
    id: Option<CompactString>,
    exchange: Box<ModelExchange>,
}

#[derive(Default)]
pub struct Dialogue {
    turns: Vec<Turn>,
    /// Realtime sends a prompt's items ahead of it. Some have been sent since the last prompt.
    has_items: bool,
    /// Some of those had to make room for other connections' items.
    has_lost_items: bool,
}

impl Dialogue {
    /// Returns whether the message is an event of either API.
    pub fn read(&mut self, text: &[u8], sink: &mut Sink) -> bool {
        let [kind, lane, item, response, response_id, event_id] =
            Value(text).fields(["type", "stream_id", "item", "response", "response_id", "event_id"]);
        let (Some(kind), lane) = (kind.and_then(Value::name), lane.and_then(Value::name)) else {
            return false;
        };
        let id = || response_id.or(response.and_then(|it| it.field("id"))).and_then(Value::name);
        match (sink.at.flow, kind.as_str()) {
            (Flow::Write, "conversation.item.create") => self.add_item(item, sink),
            (Flow::Write, "response.create") => self.prompt(lane, text, response, sink),
            (Flow::Read, "response.created") => _ = self.reply(lane, id(), true, text, sink),
            (Flow::Read, "response.output_item.done") => _ = self.reply(lane, id(), false, text, sink),
            (
                Flow::Read,
                "response.completed" | "response.incomplete" | "response.failed" | "response.done",
            ) => {
                let index = self.reply(lane, id(), false, text, sink);
                self.turns.remove(index).exchange.end(true, sink);
            }
            // Only Realtime numbers its events, and its errors leave a reply running.
            (Flow::Read, "error") => self.fail(lane, event_id.is_none(), sink),
            _ => return EVENT_TYPES.iter().any(|it| kind.starts_with(it)),
        }
        true
    }

    /// Messages were missed, so the next reply need not be that of the oldest prompt.
    pub fn lose_track(&mut self, sink: &mut Sink) {
        self.take_items(sink);
        std::mem::take(&mut self.turns).into_iter().for_each(|mut turn| turn.exchange.end(false, sink));
    }

    fn add_item(&mut self, item: Option<Value>, sink: &mut Sink) {
        let Some(Value(item)) = item else { return };
        self.has_lost_items |= self.has_items && !sink.shared.items.has(sink.at.stream);
        self.has_items = true;
        // Audio and images are not searched, so nothing is lost with them.
        let is_media = || {
            [&b"\"input_audio\""[..], b"\"input_image\""]
                .iter()
                .any(|it| memchr::memmem::find(item, it).is_some())
        };
        self.has_lost_items |= !sink.shared.items.add(sink.at.stream, item) && !is_media();
    }

    /// Gives `None` if some of them were lost.
    fn take_items(&mut self, sink: &mut Sink) -> Option<Vec<u8>> {
        if !std::mem::take(&mut self.has_items) {
            return Some(Vec::new());
        }
        let has_lost_items = std::mem::take(&mut self.has_lost_items);
        sink.shared.items.take(sink.at.stream).filter(|_| !has_lost_items)
    }

    fn prompt(&mut self, lane: Option<CompactString>, text: &[u8], response: Option<Value>, sink: &mut Sink) {
        let mut exchange = None;
        // The upgrade's context is that of the connection, and says nothing of one prompt.
        let mut tell = |body: &[u8], sink: &mut Sink| {
            ModelExchange::prompt(&mut exchange, body, None, sink.at.time, sink)
        };
        if !tell(text, sink) {
            // Realtime's items are those of Responses. A prompt that brings its own leaves the others waiting.
            let body = |input: &[&[u8]]| [br#"{"model":"","input":"#, &input.concat()[..], b"}"].concat();
            if let Some(Value(own)) = response.and_then(|it| it.field("input")) {
                tell(&body(&[own]), sink);
            } else {
                match self.take_items(sink).as_deref() {
                    Some([items @ .., b',']) => _ = tell(&body(&[b"[", items, b"]"]), sink),
                    Some(_) => {}
                    None => sink.lost(GapReason::BufferBudget, 1),
                }
            }
        }
        let exchange = exchange.unwrap_or_else(|| ModelExchange::new(sink));
        self.open(Turn { lane, id: None, exchange }, sink);
    }

    /// Gives the event to its turn, and returns where that is.
    fn reply(
        &mut self,
        lane: Option<CompactString>,
        id: Option<CompactString>,
        is_first: bool,
        text: &[u8],
        sink: &mut Sink,
    ) -> usize {
        let mut turns = self.turns.iter();
        let found = match &id {
            _ if is_first => turns.position(|turn| turn.lane == lane && turn.id.is_none()),
            Some(_) => turns.rposition(|turn| turn.id == id && turn.lane == lane),
            None => turns.rposition(|turn| turn.id.is_some() && turn.lane == lane),
        };
        // The model may speak unasked, as when it has heard enough, or the prompt was missed.
        let index = found.unwrap_or_else(|| {
            let exchange = ModelExchange::new(sink);
            self.open(Turn { lane, id: None, exchange }, sink)
        });
        let turn = &mut self.turns[index];
        turn.id.get_or_insert(id.unwrap_or_default());
        turn.exchange.read(text, sink);
        index
    }

    fn fail(&mut self, lane: Option<CompactString>, may_end_reply: bool, sink: &mut Sink) {
        let fits = |turn: &Turn| turn.lane == lane && (may_end_reply || turn.id.is_none());
        match self.turns.iter().position(fits).map(|index| self.turns.remove(index)) {
            Some(Turn { id: None, exchange, .. }) => exchange.refuse(sink),
            Some(mut turn) => turn.exchange.end(false, sink),
            None => {}
        }
    }

    fn open(&mut self, turn: Turn, sink: &mut Sink) -> usize {
        if self.turns.len() == MAX_OPEN {
            self.turns.remove(0).exchange.end(false, sink);
            sink.lost(GapReason::TooManyExchanges, 1);
        }
        self.turns.push(turn);
        self.turns.len() - 1
    }
}
