//! Pairs the two ends of a TLS connection whose sockets are unknown, when one of them missed a record.
//!
//! The probes name such an end after its first plaintext. But a read that was already waiting when they
//! came is never seen, so that end begins with its answer, which is the other end's first read.

use crate::{
    table::{Ledger, Table},
    wire::{Endpoints, Flow, Position, StreamId},
};

/// A record only waits for the other end, which mostly never comes, so an eviction loses nothing.
const MAX_RECORDS: usize = 4096;
/// The two ends may take a long record in different pieces.
const COMPARED_BYTES: usize = 512;

pub struct Untied {
    /// By digest and flow.
    records: Table<(u64, Flow), Position>,
    renamed: Table<StreamId, Endpoints>,
    hasher: ahash::RandomState,
}

impl Untied {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            records: Table::new(ledger.recent("first records", MAX_RECORDS)),
            renamed: Table::new(ledger.recent("renamed connections", super::MAX_STREAMS)),
            hasher: Default::default(),
        }
    }

    /// Returns a stream that now has the other end's addresses, if these bytes show which that is.
    pub fn pair(&mut self, at: &Position, bytes: &[u8], is_new: bool) -> Option<Position> {
        if at.offset != 0 || bytes.is_empty() || is_new != (at.flow == Flow::Write) {
            return None;
        }
        let digest = self.hasher.hash_one(&bytes[..bytes.len().min(COMPARED_BYTES)]);
        let Some(other) = self.records.remove(&(digest, at.flow.opposite())) else {
            self.records.insert((digest, at.flow), *at);
            return None;
        };
        // An end that may have a call open under its own name keeps that name.
        let is_answered = at.flow == Flow::Read && !opens_request(bytes);
        let (kept, changed) = if is_answered { (*at, other) } else { (other, *at) };
        let Endpoints::Socket { local, peer } = kept.ends else { return None };
        self.renamed.insert(changed.stream, Endpoints::Socket { local: peer, peer: local });
        Some(self.rename(&changed))
    }

    pub fn rename(&mut self, at: &Position) -> Position {
        Position { ends: self.renamed.touch(&at.stream).map_or(at.ends, |ends| *ends), ..*at }
    }
}

fn opens_request(bytes: &[u8]) -> bool {
    bytes.iter().find(|byte| !byte.is_ascii_uppercase()) == Some(&b' ')
}
