use super::maker;
use crate::{
    record::{Level, Rule},
    rules::{Account, Case, Charge, Claimed, Text},
    wire::Span,
};

pub const TEXT: Text = Text {
    summary: "a trace has more than one root span (`--strict` only)",
    help: "continue a trace with its parent id as well as its trace id",
    finds: "Confirmed, under `--strict` only: two spans of one trace have no parent.",
    matters: "Backends take one root for the trace's name and duration, and which one differs.",
    fix: "Pass the whole `traceparent` on, or start a new trace with a link.",
    legitimate: "Some programs derive the trace id from a job's id on purpose, so nothing is reported without \
        `--strict`. A span whose parent has not been seen is no root.",
};

pub fn judge(case: &mut Case, span: &Span) -> Option<Claimed> {
    (case.strict && span.parent.is_none()).then_some(())?;
    let first = case.world.forest.first_root(span.id.trace).filter(|&first| first != span.id.span)?;
    case.charge(Charge::new(Rule::MultipleRoots, Level::Confirmed, maker(span)).span(span), || {
        Account::new("a trace has a second root span")
            .with("first", format_args!("span {}-{first}", span.id.trace))
            .with("seen", span)
    })
}
