//! All that is known of one span, for the gate to write on it.

use std::rc::Rc;

use crate::{
    model::World,
    record::Suspicion,
    rules::findings::Findings,
    wire::{CallId, Context, Parent, Request},
};

#[derive(Default)]
pub struct Marks {
    pub suspicion: Option<Suspicion>,
    /// The context that a suspect span was started under.
    pub parent: Option<Rc<Context>>,
    /// The session or task that it belongs to.
    pub lifecycle: Option<String>,
    /// The call that it was made for.
    pub call: Option<(CallId, Rc<Request>)>,
}

pub fn marks(world: &World, findings: &Findings, id: Parent) -> Option<Marks> {
    let span = world.forest.get(id)?;
    let call = world.call_of(span).map(|past| past.call);
    let suspicion = findings.of_span(id).or_else(|| findings.of_call(call?.id));
    let lifecycle = suspicion.as_ref().and_then(|suspicion| suspicion.lifecycle.clone()).or_else(|| {
        world.forest.lineage(span).find_map(|span| {
            let call = world.call_of(span).map(|past| past.call);
            let task = call.and_then(|call| world.task(call.task?)?.id.as_ref());
            let session = call.and_then(|call| world.session(call)).filter(|session| session.is_real);
            (span.labels().task_id.as_ref().or(task).map(|id| format!("task {id}")))
                .or_else(|| session.map(|session| session.id.to_string()))
        })
    });
    let parent = span.parent().filter(|_| suspicion.is_some()).map(Context::of);
    Some(Marks { suspicion, parent, lifecycle, call: call.map(|call| (call.id, call.request.clone())) })
}
