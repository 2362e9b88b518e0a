use super::{Account, Case, Charge, MAX_EVIDENCE, Rule, Subject, Text, shown};
use crate::{model::Call, record::Level, table::Table, wire::Direction};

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
pub struct TracedPairs(Table<Subject, ()>);

impl TracedPairs {
    pub fn new() -> Self {
        Self(Table::new("traced pairs", 2 * MAX_EVIDENCE))
    }

    pub fn sent(&mut self, case: &mut Case, call: &Call, is_claimed: bool) {
        let pair = Subject::Pair(call.sender, call.server);
        if call.direction == Direction::ToClient || self.0.touch(&pair).is_some() {
            return;
        }
        if call.request.context().is_some() {
            self.0.insert(pair, ());
            case.withdraw(Rule::NoContext, pair);
        } else if !is_claimed {
            case.charge(Charge::new(Rule::NoContext, Level::Notice, pair).call(call), || {
                Account::new("a client's calls to a server carry no trace context").with("first", shown(call))
            });
        }
    }
}
