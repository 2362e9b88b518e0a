//! What a stream has proved to carry, which both of its flows share.

use super::framed::Framed;
use crate::{
    decode::{http::conversation::Conversation, shared::Shared},
    wire::{Channel, Flow, GapReason, Position},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Nature {
    Unknown,
    /// Written only as standard error, where a message is a log of one.
    Log,
    Foreign,
    Unreadable,
    Lines,
    Http,
    /// HTTP/2 or WebSocket.
    Framed,
}

pub struct Content {
    pub nature: Nature,
    /// The one that it is read from.
    pub incoming: Channel,
    pub conversation: Option<Box<Conversation>>,
    pub framed: Option<Box<Framed>>,
    /// By flow. The latest bytes held a zero, while the stream was not recognised.
    pub is_binary: [bool; 2],
    /// Bytes have gone by while it was not recognised, which may have been frames.
    pub has_unframed: bool,
    /// By flow.
    pub has_hung_up: [bool; 2],
    /// Of a pipe, that means that both of its ends are observed.
    pub has_both_flows: bool,
    /// This end has closed it, or shut down its writing.
    pub is_closed_here: bool,
    /// The latest, of either flow.
    pub last: Position,
    /// Bytes dropped, and bytes skipped, before the stream was recognised.
    pub dropped: u64,
    pub skipped: u64,
}

impl Content {
    pub fn recognise(&mut self, nature: Nature, at: &Position, shared: &mut Shared) {
        self.nature = nature;
        for (reason, bytes) in
            [(GapReason::Dropped, &mut self.dropped), (GapReason::Skipped, &mut self.skipped)]
        {
            if *bytes != 0 {
                shared.gap(reason, at, Some(std::mem::take(bytes)));
                shared.unseen(at);
            }
        }
    }

    /// How much of the frame in progress is of no use.
    pub fn unwanted_ahead(&self, flow: Flow) -> u64 {
        self.framed.as_ref().map_or(0, |framed| framed.unwanted_ahead(flow))
    }

    pub fn give_up(&mut self, reason: GapReason, at: &Position, shared: &mut Shared) {
        if std::mem::replace(&mut self.nature, Nature::Unreadable) != Nature::Unreadable
            && shared.connections.claim_unreadable(at)
        {
            shared.gap(reason, at, None);
        }
    }
}
