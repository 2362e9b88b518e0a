use std::hash::BuildHasher;

use super::{
    case::{Case, MAX_EVIDENCE},
    text::Text,
    violation::{Subject, Violation},
};
use crate::{
    model::Call,
    record::{Level, Rule},
    table::{Ledger, Table},
    wire::Direction,
};

pub const TEXT: Text = Text {
    summary: "a client sends a server no trace context at all",
    help: "instrument the client, or put traceparent in each call's _meta",
    finds: "Notice, once for each client and server: none of the client's operations carries a context. It is \
        withdrawn if a later one does.",
    matters: "The server's work is in no trace of the client's, and no other rule can judge these calls.",
    fix: "Python's `mcp` 2.x injects the context itself once an OpenTelemetry SDK is set up. With `mcp` 1.x and the \
        TypeScript SDK, add `traceparent` and `tracestate` to `params._meta`. For A2A, instrument the HTTP client.",
    legitimate: "Context is optional in both protocols, and a client may withhold it from a server that it does not \
        trust.",
};

/// The pairs of a client and a server between which a context has passed.
pub struct TracedPairs {
    /// By their hash, since each stdio session makes one.
    pairs: Table<u64, ()>,
    hasher: foldhash::quality::RandomState,
}

impl TracedPairs {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            pairs: Table::new(ledger.recent("traced pairs", 2 * MAX_EVIDENCE)),
            hasher: Default::default(),
        }
    }

    pub fn check<'a>(&self, call: &'a Call) -> Option<Violation<'a>> {
        let pair = Subject::Pair(call.sender, call.server);
        if call.direction == Direction::ToClient
            || call.request.context().is_some()
            || self.pairs.get(&self.hasher.hash_one(pair)).is_some()
        {
            return None;
        }
        let message = "a client's calls to a server carry no trace context";
        Some(Violation::new(Rule::NoContext, Level::Notice, pair, message).call(call).fact("first", call))
    }

    pub fn note(&mut self, case: &mut Case, call: &Call) {
        let pair = Subject::Pair(call.sender, call.server);
        let key = self.hasher.hash_one(pair);
        if call.direction == Direction::ToServer
            && self.pairs.touch(&key).is_none()
            && call.request.context().is_some()
        {
            self.pairs.insert(key, ());
            case.findings.withdraw(Rule::NoContext, pair);
        }
    }
}
