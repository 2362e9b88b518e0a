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
    example: "An application wraps each tool call in a span with `mcp.method.name` set to `tools/call`, and \
        does not record the request's id. Three such calls run in parallel. Nothing says which of the spans \
        belongs to which call.",
    finds: "A notice when the span of an operation has `mcp.method.name` or `a2a.method.name`, but has \
        neither `jsonrpc.request.id` nor `a2a.message.id`. `--strict` confirms it.",
    matters: "Such a span cannot be matched to its call with certainty, so a wrong parent can go unnoticed.",
    fix: "Set `jsonrpc.request.id` on MCP spans and `a2a.message.id` on A2A spans, as the OpenTelemetry \
        conventions say. Some SDKs do this for you, such as Python's `mcp` 2.x.",
    legitimate: "Notifications have no id, and the spans of listings, pings and polls are not checked. A \
        span is also accepted if it wraps, or is wrapped by, a span of the same process and method that has \
        the id. FastMCP makes such pairs of spans.",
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
