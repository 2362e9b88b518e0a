//! Settles a repeated opener context, by whose span its parent id turns out to be.

use crate::{
    model::{Call, ROUNDING},
    record::{Level, Rule, phrase},
    rules::{case::Case, violation::Subject},
    wire::{Role, Span, SpanKind},
};

const RULE: Rule = Rule::SessionScopedContext;

/// The span has come before the call.
pub fn call_sent(case: &mut Case, call: &Call) {
    let forest = &case.world.forest;
    for span in call.request.carriers().filter_map(|(parent, _)| forest.get(parent)) {
        if let Some(subject) = repeater(case, call, span)
            && is_openers_own(case, span, call)
        {
            confirm(case, subject, span);
        }
    }
}

pub fn span_arrived(case: &mut Case, span: &Span, was_stale: impl Fn(Subject) -> bool) {
    let world = case.world;
    for call in world.calls_carrying(span.id) {
        let Some(subject) = repeater(case, call, span) else { continue };
        // A call made during a step of the job should have named that step.
        let is_direct = |call: &Call| {
            let encloses =
                |span: &Span| span.start <= call.began + ROUNDING && call.began <= span.end + ROUNDING;
            let mut steps = world.forest.children(span.id).filter(|child| child.kind == SpanKind::Other);
            encloses(span) && !steps.any(|step| step.shares_process_with(span) && encloses(step))
        };
        if is_openers_own(case, span, call) {
            confirm(case, subject, span);
        } else if case.findings.level(RULE, subject) == Some(Level::Suspected)
            && !was_stale(subject)
            && world.calls_carrying(span.id).all(|call| !call.is_operation() || is_direct(call))
        {
            case.findings.withdraw(RULE, subject);
        }
    }
}

/// The session, if the call was found to repeat its opener's context, which is this span.
fn repeater(case: &Case, call: &Call, span: &Span) -> Option<Subject> {
    let session = case.world.session(call)?;
    let repeats = session.openers.iter().any(|opener| !opener.is_stand_in && opener.has(span.id));
    (repeats && case.findings.has_violated(call, RULE)).then_some(Subject::Session(session.id))
}

/// Or that of its HTTP request: a client span of the same process, within which nothing else was sent.
fn is_openers_own(case: &Case, span: &Span, call: &Call) -> bool {
    let is_senders = span.exporter.is_some_and(|pid| call.sender.is_some_and(|sender| sender.pid == pid));
    let fits = |call: &Call| match call.request.role {
        Role::Opener => call.began <= span.end + ROUNDING,
        Role::Operation => span.end < call.began + ROUNDING,
        _ => true,
    };
    let mut calls = case.world.calls_carrying(span.id).chain([call]);
    span.role() == Some(Role::Opener) || (span.kind == SpanKind::Client && is_senders && calls.all(fits))
}

fn confirm(case: &mut Case, subject: Subject, span: &Span) {
    case.findings.confirm(RULE, subject, phrase!("that parent is the opener's own {}", span));
}
