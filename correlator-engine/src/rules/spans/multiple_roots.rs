use crate::{
    record::{Level, Rule, phrase},
    rules::{
        case::Case,
        text::Text,
        violation::{Subject, Violation},
    },
    wire::Span,
};

pub const TEXT: Text = Text {
    summary: "a trace has more than one root span (`--strict` only)",
    help: "continue a trace with its parent id as well as its trace id",
    example: "A producer puts only its trace id into a queue message. The consumer starts a span with that \
        trace id and no parent. The trace now has two root spans.",
    finds: "Confirmed, only under `--strict`, when two spans of the same trace have no parent.",
    matters: "A backend takes the trace's name and duration from one root span, and backends differ in which \
        root they choose.",
    fix: "Pass on the whole `traceparent`, including its parent id, or start a new trace with a span link to \
        the old trace.",
    legitimate: "Some programs derive the trace id from a job's id on purpose, so nothing is reported \
        without `--strict`. A span whose parent correlator has not seen does not count as a root.",
};

pub fn check<'a>(case: &Case<'a>, span: &'a Span) -> Option<Violation<'a>> {
    if !case.strict || span.parent.is_some() {
        return None;
    }
    let first = case.world.forest.first_root(span.id.trace).filter(|&first| first != span.id.span)?;
    let violation = Violation::new(
        Rule::MultipleRoots,
        Level::Confirmed,
        Subject::maker_of(span),
        "a trace has a second root span",
    );
    Some(violation.span(span).fact("first", phrase!("span {}-{}", span.id.trace, first)).fact("seen", span))
}
