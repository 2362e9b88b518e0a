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
    example: "",
    finds: "Confirmed, under `--strict` only: two spans of one trace have no parent.",
    matters: "Backends take one root for the trace's name and duration, and which one differs.",
    fix: "Pass the whole `traceparent` on, or start a new trace with a link.",
    legitimate: "Some programs derive the trace id from a job's id on purpose, so nothing is reported without \
        `--strict`. A span whose parent has not been seen is no root.",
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
