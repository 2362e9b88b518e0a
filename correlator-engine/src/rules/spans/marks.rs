//! All that is known of one span, for the gate to write on it.

use std::rc::Rc;

use crate::{
    model::World,
    record::{Lifecycle, Suspicion},
    rules::findings::Findings,
    wire::{CallId, Context, Parent, Request, Span},
};

#[derive(Default)]
pub struct Marks {
    pub suspicion: Option<Suspicion>,
    /// The context that a suspect span was started under.
    pub parent: Option<Rc<Context>>,
    /// The session or task that it belongs to.
    pub lifecycle: Option<Lifecycle>,
    /// The call that it was made for.
    pub call: Option<(CallId, Rc<Request>)>,
}

pub fn marks(world: &World, findings: &Findings, id: Parent) -> Option<Marks> {
    let span = world.forest.get(id)?;
    let call = world.call_of(span);
    let suspicion = findings.of_span(world, span).or_else(|| findings.of_call(call?));
    let lifecycle = suspicion.as_ref().and_then(|suspicion| suspicion.lifecycle.clone());
    Some(Marks {
        parent: if suspicion.is_some() { span.parent().map(Context::of) } else { None },
        suspicion,
        lifecycle: lifecycle
            .or_else(|| world.forest.lineage(span).find_map(|span| own_lifecycle(world, span))),
        call: call.map(|call| (call.id, call.request.clone())),
    })
}

/// The task or the session that a span or its call names.
fn own_lifecycle(world: &World, span: &Span) -> Option<Lifecycle> {
    let call = world.call_of(span);
    match span.labels().task_id.as_ref().or_else(|| world.tasks.get(call?.task?)?.id.as_ref()) {
        Some(task) => Some(Lifecycle::Task(task.clone())),
        None => world.session(call?)?.real_id().map(Lifecycle::Session),
    }
}
