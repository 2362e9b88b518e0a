//! `write_after_cancel` and `task_status_missing`, for writes that are known by their spans.

use super::{calls_of, ended_task::Overstay, maker};
use crate::{
    model::ROUNDING,
    record::{Level, Rule},
    rules::{Account, Case, Charge, Claimed},
    wire::{Role, Span, SpanKind, TaskState},
};

pub fn after_cancel(case: &mut Case, span: &Span) -> Option<Claimed> {
    let overstay = untagged_overstay(case, span).filter(|it| it.end.state == TaskState::Cancelled)?;
    let charge = Charge::new(Rule::WriteAfterCancel, overstay.level, overstay.subject);
    let charge = charge.span(span).lifecycle(&overstay.lifecycle);
    if is_charged_on_wire(case, span, Rule::WriteAfterCancel) {
        return case.mark(charge);
    }
    let message = format!("memory is written for {} after it was cancelled", overstay.lifecycle);
    case.charge(charge, || overstay.account(message, span))
}

pub fn status_missing(case: &mut Case, span: &Span) -> Option<Claimed> {
    (case.strict && span.labels().writes_memory).then_some(())?;
    if statuses(case, span).next().is_some() && untagged_overstay(case, span).is_none() {
        return None;
    }
    let charge = Charge::new(Rule::TaskStatusMissing, Level::Confirmed, maker(span)).span(span);
    if is_charged_on_wire(case, span, Rule::TaskStatusMissing) {
        return case.mark(charge);
    }
    case.charge(charge, || {
        Account::new("a memory span does not say what state its task is in").with("seen", span)
    })
}

/// The span is of a write that began after its task had ended, and does not say so.
fn untagged_overstay<'a>(case: &Case<'a>, span: &Span) -> Option<Overstay<'a>> {
    let forest = &case.world.forest;
    span.labels().writes_memory.then_some(())?;
    let above = || forest.parent(span).into_iter().flat_map(|parent| forest.lineage(parent));
    let owner = above().find(|it| it.labels().task_id.is_some()).filter(|owner| !delegates(case, owner))?;
    let overstay = Overstay::of(case, span, owner)?;
    // The store's own span is part of the write or the call above it, which may have begun in time.
    let wholes = above().take_while(|it| it.id != owner.id);
    let mut wholes = wholes.filter(|it| it.labels().writes_memory || it.kind != SpanKind::Other);
    let is_tagged = |span: &Span| statuses(case, span).any(|status| status == overstay.end.state);
    let is_excused =
        is_tagged(span) || wholes.any(|it| it.start <= overstay.end.time + ROUNDING || is_tagged(it));
    (!is_excused).then_some(overstay)
}

fn statuses<'a>(case: &Case<'a>, span: &'a Span) -> impl Iterator<Item = TaskState> + use<'a> {
    span.labels()
        .task_status
        .into_iter()
        .chain(calls_of(case, span).filter_map(|call| call.request.task_status))
}

/// An orchestrator's span names the task that it hands out, and may well record how that ended.
pub fn delegates(case: &Case, owner: &Span) -> bool {
    let forest = &case.world.forest;
    let of_task = owner.labels().task_id.iter().flat_map(|task| forest.of_task(task));
    let mut sends =
        of_task.filter(|span| span.kind == SpanKind::Client && span.role() == Some(Role::Operation));
    owner.kind == SpanKind::Client || sends.any(|send| forest.lineage(send).any(|above| above.id == owner.id))
}

fn is_charged_on_wire(case: &Case, span: &Span, rule: Rule) -> bool {
    calls_of(case, span).any(|call| case.findings.is_charged(call.id, rule))
}
