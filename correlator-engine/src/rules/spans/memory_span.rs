//! `write_after_cancel` and `task_status_missing`, for writes that are known by their spans.

use super::{after_task::SpanAfterTask, relatives::calls_of};
use crate::{
    model::{ROUNDING, World},
    record::{Level, Rule, phrase},
    rules::{
        case::Case,
        violation::{Subject, Violation},
    },
    wire::{Span, SpanKind, TaskState},
};

pub fn check_after_cancel<'a>(case: &Case<'a>, span: &'a Span) -> Option<Violation<'a>> {
    let late = untagged_late_write(case, span).filter(|it| it.end.state == TaskState::Cancelled)?;
    let message = phrase!("memory is written for {} after it was cancelled", late.lifecycle.clone());
    Some(late.violation(Rule::WriteAfterCancel, message).repeat_if(is_found_on_wire(
        case,
        span,
        Rule::WriteAfterCancel,
    )))
}

pub fn check_status<'a>(case: &Case<'a>, span: &'a Span) -> Option<Violation<'a>> {
    if !case.strict || !span.labels().writes_memory {
        return None;
    }
    if statuses(case.world, span).next().is_some() && untagged_late_write(case, span).is_none() {
        return None;
    }
    let message = "a memory span does not say what state its task is in";
    let violation =
        Violation::new(Rule::TaskStatusMissing, Level::Confirmed, Subject::maker_of(span), message);
    Some(
        violation
            .span(span)
            .repeat_if(is_found_on_wire(case, span, Rule::TaskStatusMissing))
            .fact("seen", span),
    )
}

/// The span is of a write that began after its task had ended, and does not say so.
fn untagged_late_write<'a>(case: &Case<'a>, span: &'a Span) -> Option<SpanAfterTask<'a>> {
    if !span.labels().writes_memory {
        return None;
    }
    let forest = &case.world.forest;
    let above = || forest.parent(span).into_iter().flat_map(|parent| forest.lineage(parent));
    let owner = above().find(|it| it.labels().task_id.is_some())?;
    let late = SpanAfterTask::of(case, span, owner)?;
    // The store's own span is part of the write or the call above it, which may have begun in time.
    let wholes = above().take_while(|it| it.id != owner.id);
    let mut wholes = wholes.filter(|it| it.labels().writes_memory || it.kind != SpanKind::Other);
    let is_tagged = |span: &Span| statuses(case.world, span).any(|status| status == late.end.state);
    let is_excused =
        is_tagged(span) || wholes.any(|it| it.start <= late.end.time + ROUNDING || is_tagged(it));
    (!is_excused).then_some(late)
}

fn statuses<'a>(world: &'a World, span: &'a Span) -> impl Iterator<Item = TaskState> {
    span.labels()
        .task_status
        .into_iter()
        .chain(calls_of(world, span).filter_map(|call| call.request.task_status))
}

fn is_found_on_wire(case: &Case, span: &Span, rule: Rule) -> bool {
    calls_of(case.world, span).any(|call| case.findings.has_violated(call, rule))
}
