//! Where the messages of the frame in hand go.

use super::{shared::Shared, spans};
use crate::wire::{Channel, Encoding, Flow, GapReason, Message, Observation, Position, Route, Sighting};

pub struct Sink<'a> {
    pub at: &'a Position,
    pub sighting: Sighting,
    pub channels: [Channel; 2],
    /// If something is being cut short, it is by this end.
    pub is_closed_here: bool,
    pub shared: &'a mut Shared,
}

impl Sink<'_> {
    pub fn emit(&mut self, route: Route, message: Message) {
        self.shared.observations.push(Observation::Message(self.sighting, route, message));
    }

    /// Adds this end's clues to a message that has no HTTP head of its own.
    pub fn annotated(&mut self, mut message: Message, text: &[u8]) -> Message {
        let Shared { matcher, interpreter, .. } = self.shared;
        matcher.annotate(&mut message, text, (self.at.pid, self.sighting.flow), None, &interpreter.digester);
        message
    }

    /// `body` is an OTLP trace export, inflated.
    pub fn spans(&mut self, body: &[u8], encoding: Encoding) {
        match spans::read(body, encoding, &self.shared.interpreter.digester) {
            Some(export) => self.shared.observations.push(Observation::Spans(self.sighting, export)),
            None if body.is_empty() => {}
            None => self.shared.gap(GapReason::Malformed, self.at, Some(body.len() as u64)),
        }
    }

    /// Credits what `act` emits to another flow than the one in hand.
    pub fn on_flow(&mut self, flow: Flow, act: impl FnOnce(&mut Self)) {
        let sighting = self.sighting;
        (self.sighting.flow, self.sighting.channel) = (flow, self.channels[flow as usize]);
        act(self);
        self.sighting = sighting;
    }

    pub fn lost(&mut self, reason: GapReason, bytes: u64) {
        self.shared.gap(reason, self.at, Some(bytes));
        self.shared.unseen(self.at);
    }
}
