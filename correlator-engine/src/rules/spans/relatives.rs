//! How a span stands to calls and to other spans, as several rules ask it.

use crate::{
    model::{Call, ROUNDING, World},
    wire::{LATE_WRITE, Role, Span, SpanKind},
};

/// The calls that a span made or serves, and the memory operation that its parent serves.
pub fn calls_of<'a>(world: &'a World, span: &'a Span) -> impl Iterator<Item = &'a Call> {
    let above = world.forest.parent(span).into_iter().flat_map(|parent| world.calls_served_by(parent));
    let above = above.filter(|call| call.request.memory.is_some());
    world.calls_made_in(span).chain(world.calls_served_by(span)).chain(above)
}

/// Whether a span whose id an opener carried is the opener's own, and not that of a job around it. Unless it says so,
/// it must be like that of an HTTP request: a client span, within which its process did nothing else.
pub fn is_openers_own(world: &World, span: &Span) -> bool {
    let fits = |call: &Call| match call.request.role {
        Role::Opener => call.began <= span.end + ROUNDING,
        Role::Operation => span.end < call.began + ROUNDING,
        _ => true,
    };
    let is_step = |child: &Span| {
        let is_of_opener =
            child.labels().posts_or_deletes || child.role().is_some_and(|role| role != Role::Operation);
        child.start < span.end && child.shares_process_with(span) && !is_of_opener
    };
    span.role() == Some(Role::Opener)
        || (span.kind == SpanKind::Client
            && span.role().is_none()
            && world.calls_carrying(span.id).all(fits)
            && !world.forest.children(span.id).any(is_step))
}

pub fn could_have_called(caller: &Span, callee: &Span) -> bool {
    let (sent, served) = (caller.labels(), callee.labels());
    caller.kind == SpanKind::Client
        && sent.tool.as_ref().zip(served.tool.as_ref()).is_none_or(|(sent, served)| sent == served)
        && sent.session.zip(served.session).is_none_or(|(sent, served)| sent == served)
        && caller.start <= callee.start + LATE_WRITE
        && callee.start <= caller.end + LATE_WRITE
}

/// The spans between the two may not have come.
pub fn is_answered_by(caller: &Span, callee: &Span) -> bool {
    callee.kind == SpanKind::Server && caller.id.trace == callee.id.trace && could_have_called(caller, callee)
}

pub fn has_callee(world: &World, caller: &Span) -> bool {
    let mut namesakes = caller.call_name().into_iter().flat_map(|name| world.forest.of_call(&name));
    world.forest.close_below(caller.id).any(|span| span.kind == SpanKind::Server)
        || namesakes.any(|span| is_answered_by(caller, span))
}

/// An orchestrator's span names the task that it hands out, and may well record how that ended.
pub fn delegates(World { forest, .. }: &World, owner: &Span) -> bool {
    let of_task = owner.labels().task_id.iter().flat_map(|task| forest.of_task(task));
    let mut sends =
        of_task.filter(|span| span.kind == SpanKind::Client && span.role() == Some(Role::Operation));
    owner.kind == SpanKind::Client || sends.any(|send| forest.lineage(send).any(|above| above.id == owner.id))
}
