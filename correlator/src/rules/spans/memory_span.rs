//! `write_after_cancel` and `task_status_missing`, for writes that are known by their spans.

use super::{ended_task::Overstay, maker};
use crate::{
    observation::{Role, TaskState},
    record::Level,
    rules::{Account, Case, Charge, Claimed, Rule},
    span::{Kind, Span},
};

pub fn judge(case: &mut Case, span: &Span) -> Option<Claimed> {
    let (forest, labels) = (&case.world.forest, span.labels());
    labels.writes_memory.then_some(())?;
    let mut owners = forest.lineage(span).skip(1).filter(|it| it.labels().task_id.is_some());
    let overstay = owners
        .next()
        .filter(|owner| !delegates(case, owner))
        .and_then(|owner| Overstay::of(case, span, owner));
    let overstay = overstay.filter(|overstay| labels.task_status != Some(overstay.end.state));
    match overstay {
        Some(overstay) if overstay.end.state == TaskState::Cancelled => {
            let charge = Charge::new(Rule::WriteAfterCancel, overstay.level, overstay.subject);
            let charge = charge.span(span).lifecycle(&overstay.lifecycle);
            if is_charged_on_wire(case, span, Rule::WriteAfterCancel) {
                return case.mark(charge);
            }
            let message = format!("memory is written for {} after it was cancelled", overstay.lifecycle);
            case.charge(charge, || overstay.account(message, span))
        }
        _ if case.strict && (labels.task_status.is_none() || overstay.is_some()) => {
            let charge = Charge::new(Rule::TaskStatusMissing, Level::Confirmed, maker(span)).span(span);
            if is_charged_on_wire(case, span, Rule::TaskStatusMissing) {
                return case.mark(charge);
            }
            case.charge(charge, || {
                Account::new("a memory span does not say what state its task is in").with("seen", span)
            })
        }
        _ => None,
    }
}

/// An orchestrator's span names the task that it hands out, and may well record how that ended.
pub fn delegates(case: &Case, owner: &Span) -> bool {
    let forest = &case.world.forest;
    let of_task = owner.labels().task_id.iter().flat_map(|task| forest.of_task(task));
    let mut sends = of_task.filter(|span| span.kind == Kind::Client && span.role() == Some(Role::Operation));
    owner.kind == Kind::Client || sends.any(|send| forest.lineage(send).any(|above| above.id == owner.id))
}

/// The call that made the write carries the memory span's id, or that of a client span under it.
fn is_charged_on_wire(case: &Case, span: &Span, rule: Rule) -> bool {
    let forest = &case.world.forest;
    let below =
        forest.children(span.id).flat_map(|child| std::iter::once(child).chain(forest.children(child.id)));
    let mut calls = std::iter::once(span).chain(below).flat_map(|span| case.world.calls_carrying(span.id));
    calls.any(|past| case.findings.is_charged(past.call.id, rule))
}
