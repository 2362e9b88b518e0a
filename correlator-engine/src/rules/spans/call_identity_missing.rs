use crate::{
    model::{StoredSpan, World},
    record::{Level, Rule},
    rules::{
        case::Case,
        text::Text,
        violation::{Subject, Violation},
    },
    table::Attached,
    wire::{
        Role, Span,
        SpanKind::{Client, Server},
    },
};

pub const TEXT: Text = Text {
    summary: "an MCP or A2A span does not say which call it is for",
    help: "set jsonrpc.request.id on MCP spans, and a2a.message.id on A2A spans",
    example: "",
    finds: "Notice: the span of an operation has `mcp.method.name` or `a2a.method.name`, and neither \
        `jsonrpc.request.id` nor `a2a.message.id`. Confirmed under `--strict`.",
    matters: "Such a span cannot be matched to its call, so a wrong parent goes unnoticed.",
    fix: "Record the id as the OpenTelemetry conventions for MCP and A2A say. Python's `mcp` 2.x does.",
    legitimate: "Notifications have no id, and listings, pings and polls are not checked. Nor is a span \
        that wraps, or is wrapped by, one of the same process and method that has the id, as in FastMCP.",
};

/// The spans that have been counted.
#[derive(Default)]
pub struct Unnamed(Attached<StoredSpan, ()>);

impl Unnamed {
    /// A span with an id has come after one without.
    pub fn clear_relatives(&mut self, case: &mut Case, span: &Span) {
        if self.0.is_empty() || span.call_name().is_none() {
            return;
        }
        let world = case.world;
        for relative in of_same_call(world, span) {
            if world.forest.handle(relative.id).and_then(|it| self.0.take(it)).is_some() {
                case.findings.discount(Rule::CallIdentityMissing, Subject::maker_of(relative), 1);
            }
        }
    }

    pub fn check<'a>(&mut self, case: &Case<'a>, span: &'a Span) -> Option<Violation<'a>> {
        if span.role() != Some(Role::Operation)
            || span.call_name().is_some()
            || of_same_call(case.world, span).any(|it| it.call_name().is_some())
        {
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

/// The spans just above and below it that its process made for the same method and tool.
fn of_same_call<'a>(World { forest, .. }: &'a World, span: &'a Span) -> impl Iterator<Item = &'a Span> {
    forest.lineage(span).skip(1).take(2).chain(forest.close_below(span.id)).filter(|other| {
        let (own, others) = (span.labels(), other.labels());
        let is_other_end = matches!([span.kind, other.kind], [Client, Server] | [Server, Client]);
        other.shares_process_with(span)
            && !is_other_end
            && own.method == others.method
            && own.tool.as_ref().zip(others.tool.as_ref()).is_none_or(|(own, others)| own == others)
    })
}
