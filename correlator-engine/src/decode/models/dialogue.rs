//! The exchanges with a model on one WebSocket, as its client sees them: OpenAI's Responses and Realtime.
//!
//! Both begin an exchange with `response.create`, and answer with the events of a streamed response.

use compact_str::CompactString;

use super::exchange::ModelExchange;
use crate::{
    decode::{
        buffer::{Budget, Buffer},
        framing::json::Value,
        sink::Sink,
    },
    wire::{Flow, GapReason},
};

const MAX_OPEN: usize = 256;
/// Of the items that wait for a prompt. Only audio and images come to more, and those are not searched.
const MAX_ITEMS: usize = 256 << 10;

struct Turn {
    /// Its `stream_id`. The prompts of one lane are answered in order.
    lane: Option<CompactString>,
    /// Of its reply, once that has begun.
    id: Option<CompactString>,
    exchange: Box<ModelExchange>,
}

pub struct Dialogue {
    turns: Vec<Turn>,
    /// Realtime sends a prompt's items ahead of it. Each is kept with a comma after it.
    items: Buffer,
}

impl Dialogue {
    pub fn new(budget: &Budget) -> Self {
        Self { turns: Vec::new(), items: Buffer::new(budget) }
    }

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
            _ => return ["response.", "conversation.", "session."].iter().any(|it| kind.starts_with(it)),
        }
        true
    }

    /// Messages were missed, so the next reply need not be that of the oldest prompt.
    pub fn lose_track(&mut self, sink: &mut Sink) {
        self.items.clear();
        std::mem::take(&mut self.turns).into_iter().for_each(|mut turn| turn.exchange.end(false, sink));
    }

    fn add_item(&mut self, item: Option<Value>, sink: &mut Sink) {
        if let Some(Value(item)) = item.filter(|item| self.items.len() + item.0.len() < MAX_ITEMS)
            && let Err(reason) = self.items.push(&[item, b","].concat())
        {
            sink.lost(reason, item.len() as u64);
        }
    }

    fn prompt(&mut self, lane: Option<CompactString>, text: &[u8], response: Option<Value>, sink: &mut Sink) {
        let mut exchange = None;
        // The upgrade's context is that of the connection, and says nothing of one prompt.
        let mut tell = |body: &[u8]| ModelExchange::prompt(&mut exchange, body, None, sink.at.time, sink);
        if !tell(text) {
            // Realtime's items are those of Responses. A prompt that brings its own leaves the others waiting.
            let body = |input: &[&[u8]]| [br#"{"model":"","input":"#, &input.concat()[..], b"}"].concat();
            if let Some(Value(own)) = response.and_then(|it| it.field("input")) {
                tell(&body(&[own]));
            } else if let Some(items) = self.items.strip_suffix(b",") {
                tell(&body(&[b"[", items, b"]"]));
                self.items.clear();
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
