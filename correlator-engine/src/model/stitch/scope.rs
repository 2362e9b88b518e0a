//! Where a JSON-RPC id means something.

use crate::wire::{Channel, Digest, Direction, ExchangeId, HostPid};

/// Within a scope, a reply is known by its id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scope {
    /// The channel that carried the request.
    Channel(Channel),
    Exchange(ExchangeId),
    /// With the request's direction, since each side has its own ids.
    Session(Digest, Direction),
    /// A server's requests, when it has no sessions.
    Server(Digest),
    /// A server's requests on a stream whose session is unknown.
    Headless(HostPid),
}

impl Scope {
    pub fn reverse(self) -> Self {
        match self {
            Self::Session(session, direction) => Self::Session(session, direction.reverse()),
            other => other,
        }
    }
}
