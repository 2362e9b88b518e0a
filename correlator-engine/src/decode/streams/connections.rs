//! Joins the two sockets of a connection, so that both ends name its channels alike.

use crate::{
    table::{Ledger, Table},
    wire::{Address, Channel, Endpoints, Position, StreamId},
};

/// An entry only waits for the other end, which mostly never comes, so an eviction loses nothing.
const MAX_WAITING: usize = 32_768;

/// The two addresses, and whether this is the plaintext inside their connection.
type Key = (Address, Address, bool);

struct Connection {
    serial: u64,
    sockets: [Option<StreamId>; 2],
    /// Its addresses do not say which sockets belong together, so each has a name of its own.
    is_contested: bool,
    is_log: bool,
    is_reported_unreadable: bool,
}

pub struct Connections {
    open: Table<Key, Connection>,
    serial: u64,
}

impl Connections {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self { open: Table::new(ledger.recent("connections", MAX_WAITING)), serial: 0 }
    }

    /// The channel that the stream is read from.
    pub fn join(&mut self, at: &Position) -> Channel {
        let Some((key, side)) = key(at) else { return Channel::Pipe(at.stream) };
        // Addresses are reused: another socket on the same side means another connection.
        if let Some(known) = self.open.get_mut(&key)
            && known.sockets[side].is_some_and(|socket| socket != at.stream)
        {
            // Two network namespaces can have the same private addresses at once.
            known.is_contested |=
                known.sockets[1 - side].is_none() && matches!(key.0, Address::Tcp { namespace: 0, .. });
            if !known.is_contested {
                self.open.remove(&key);
            }
        }
        let connection = self.open.touch_or_insert_with(key, || {
            self.serial += 1;
            Connection {
                serial: self.serial,
                sockets: [None; 2],
                is_contested: false,
                is_log: false,
                is_reported_unreadable: false,
            }
        });
        if connection.is_contested {
            self.serial += 1;
            connection.serial = self.serial;
        }
        connection.sockets[side] = Some(at.stream);
        Channel::Socket { connection: connection.serial, backward: side == 0 }
    }

    /// Once a socket has heard from its peer, the peer has joined or is not observed, and nothing is left to wait for.
    pub fn leave(&mut self, at: &Position) {
        if let Some((key, side)) = key(at)
            && self.open.get(&key).is_some_and(|known| known.sockets[side] == Some(at.stream))
        {
            self.open.remove(&key);
        }
    }

    /// Whether the peer writes to it as its standard error.
    pub fn is_log(&mut self, at: &Position) -> bool {
        self.of(at).is_some_and(|connection| connection.is_log)
    }

    pub fn set_log(&mut self, at: &Position, is_log: bool) {
        if let Some(connection) = self.of(at) {
            connection.is_log = is_log;
        }
    }

    /// True only for the first end that asks.
    pub fn claim_unreadable(&mut self, at: &Position) -> bool {
        self.of(at).is_none_or(|connection| !std::mem::replace(&mut connection.is_reported_unreadable, true))
    }

    fn of(&mut self, at: &Position) -> Option<&mut Connection> {
        self.open.get_mut(&key(at)?.0)
    }
}

fn key(at: &Position) -> Option<(Key, usize)> {
    let Endpoints::Socket { local, peer } = at.ends else { return None };
    Some(((local.min(peer), local.max(peer), at.is_decrypted()), usize::from(local > peer)))
}
