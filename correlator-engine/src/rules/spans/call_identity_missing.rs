use super::maker;
use crate::{
    record::{Level, Rule},
    rules::{Account, Case, Charge, Claimed, MAX_EVIDENCE, Text},
    table::Table,
    wire::{Parent, Role, Span},
};

pub const TEXT: Text = Text {
    summary: "an MCP or A2A span does not say which call it is for",
    help: "set jsonrpc.request.id on MCP spans, and a2a.message.id on A2A spans",
    finds: "Notice: the span of an operation has `mcp.method.name` or `a2a.method.name`, and neither \
        `jsonrpc.request.id` nor `a2a.message.id`. Confirmed under `--strict`.",
    matters: "Such a span cannot be matched to its call, so a wrong parent goes unnoticed.",
    fix: "Record the id as the OpenTelemetry conventions for MCP and A2A say. Python's `mcp` 2.x does.",
    legitimate: "Notifications have no id, and listings, pings and polls are not checked.",
};

/// The spans that have been counted.
pub struct Unnamed(Table<Parent, ()>);

impl Unnamed {
    pub fn new() -> Self {
        Self(Table::new("unnamed spans", MAX_EVIDENCE))
    }

    pub fn judge(&mut self, case: &mut Case, span: &Span) -> Option<Claimed> {
        if span.role() != Some(Role::Operation)
            || span.call_name().is_some()
            || self.0.get(&span.id).is_some()
        {
            return None;
        }
        self.0.insert(span.id, ());
        let level = if case.strict { Level::Confirmed } else { Level::Notice };
        case.charge(Charge::new(Rule::CallIdentityMissing, level, maker(span)).span(span), || {
            Account::new("spans of calls name no request or message id, so they cannot be checked")
                .with("seen", span)
        })
    }
}
