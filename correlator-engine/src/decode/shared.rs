//! What all streams share.

use super::{
    buffer::Budget,
    content::Matcher,
    http::{servers::Servers, websocket::unread::UnreadSockets},
    models::items::WaitingItems,
    protocols::interpret::Interpreter,
    streams::{connections::Connections, encrypted::Encrypted, programs::Programs},
};
use crate::{
    table::Ledger,
    wire::{Gap, GapReason, Observation, Position, ProcessChange, Skip},
};

pub struct Shared {
    pub budget: Budget,
    pub interpreter: Interpreter,
    pub matcher: Matcher,
    pub servers: Servers,
    pub connections: Connections,
    pub encrypted: Encrypted,
    pub programs: Programs,
    pub unread_websockets: UnreadSockets,
    pub items: WaitingItems,
    pub exchanges: u64,
    pub observations: Vec<Observation>,
    pub skips: Vec<Skip>,
}

impl Shared {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            budget: Default::default(),
            interpreter: Interpreter::new(ledger),
            matcher: Matcher::new(ledger),
            servers: Servers::new(ledger),
            connections: Connections::new(ledger),
            encrypted: Encrypted::new(ledger),
            programs: Programs::new(ledger),
            unread_websockets: UnreadSockets::default(),
            items: WaitingItems::new(),
            exchanges: 0,
            observations: Vec::new(),
            skips: Vec::new(),
        }
    }

    pub fn gap(&mut self, reason: GapReason, at: &Position, bytes: Option<u64>) {
        self.observations.push(Observation::Gap(Gap { bytes, ..self.programs.gap(reason, at.time, at.pid) }));
    }

    pub fn unseen(&mut self, at: &Position) {
        self.observations.push(Observation::Process(at.time, at.pid.into(), ProcessChange::Unseen));
    }
}
