//! Settles a repeated opener context, by whose span its parent id turns out to be. The opener may be of the call's
//! own session, or of one that has ended.

use super::relatives::is_openers_own;
use crate::{
    model::{Call, ROUNDING},
    record::{Level, Rule, phrase},
    rules::{case::Case, violation::Subject},
    wire::{Span, SpanKind},
};

/// The span has come before the call.
pub fn call_sent(case: &mut Case, call: &Call) {
    let forest = &case.world.forest;
    for span in call.request.carriers().filter_map(|(parent, _)| forest.get(parent)) {
        if let Some(fault) = repeater(case, call, span)
            && is_own(case, span, call)
        {
            confirm(case, fault, span);
        }
    }
}

pub fn span_arrived(case: &mut Case, span: &Span, was_stale: impl Fn(Subject) -> bool) {
    let world = case.world;
    for call in world.calls_carrying(span.id) {
        let Some(fault @ (rule, subject)) = repeater(case, call, span) else { continue };
        // A call made during a step of the job should have named that step.
        let is_direct = |call: &Call| {
            let encloses =
                |span: &Span| span.start <= call.began + ROUNDING && call.began <= span.end + ROUNDING;
            let mut steps = world.forest.children(span.id).filter(|child| child.kind == SpanKind::Other);
            encloses(span) && !steps.any(|step| step.shares_process_with(span) && encloses(step))
        };
        // The wire only guesses that a ghost's parent has ended.
        let is_open_to_doubt = match case.findings.level(rule, subject) {
            Some(Level::Confirmed) => rule == Rule::GhostCall && !case.strict,
            level => level == Some(Level::Suspected),
        };
        if is_own(case, span, call) {
            confirm(case, fault, span);
        } else if is_open_to_doubt
            && !was_stale(subject)
            && world.calls_carrying(span.id).all(|call| !call.is_operation() || is_direct(call))
        {
            case.findings.withdraw(rule, subject);
        }
    }
}

/// The finding, if the call was found to repeat an opener's context, which is this span.
fn repeater(case: &Case, call: &Call, span: &Span) -> Option<(Rule, Subject)> {
    let session = case.world.session(call)?;
    if case.findings.has_violated(call, Rule::GhostCall) {
        let ended =
            case.world.sessions.ended_opener(call.host, span.id).filter(|it| it.session != session.id)?;
        return Some((Rule::GhostCall, Subject::Session(ended.session)));
    }
    let repeats = session.openers.iter().any(|opener| !opener.is_stand_in && opener.has(span.id));
    (repeats && case.findings.has_violated(call, Rule::SessionScopedContext))
        .then_some((Rule::SessionScopedContext, Subject::Session(session.id)))
}

fn is_own(case: &Case, span: &Span, call: &Call) -> bool {
    let is_senders = span.exporter.is_some_and(|pid| call.sender.is_some_and(|sender| sender.pid == pid));
    is_openers_own(case.world, span)
        && (span.role().is_some() || (is_senders && span.end < call.began + ROUNDING))
}

fn confirm(case: &mut Case, (rule, subject): (Rule, Subject), span: &Span) {
    case.findings.confirm(rule, subject, phrase!("that parent is the opener's own {}", span));
}
