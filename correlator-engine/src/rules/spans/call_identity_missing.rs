use crate::{
    model::StoredSpan,
    record::{Level, Rule},
    rules::{
        case::Case,
        text::Text,
        violation::{Subject, Violation},
    },
    table::Attached,
    wire::{Role, Span},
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
#[derive(Default)]
pub struct Unnamed(Attached<StoredSpan, ()>);

impl Unnamed {
    pub fn check<'a>(&mut self, case: &Case<'a>, span: &'a Span) -> Option<Violation<'a>> {
        if span.role() != Some(Role::Operation) || span.call_name().is_some() {
            return None;
        }
        self.0.insert(case.world.forest.handle(span.id).filter(|&span| self.0.get(span).is_none())?, ());
        let level = if case.strict { Level::Confirmed } else { Level::Notice };
        let message = "spans of calls name no request or message id, so they cannot be checked";
        Some(
            Violation::new(Rule::CallIdentityMissing, level, Subject::maker_of(span), message)
                .span(span)
                .fact("seen", span),
        )
    }
}
