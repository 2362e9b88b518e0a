//! The stray callee is found in [`super::misparented_span`]; this file says when it is one of a fan-out.

use super::relatives::has_callee;
use crate::{
    model::World,
    record::{Level, Rule, phrase},
    rules::{
        text::Text,
        violation::{Subject, Violation},
    },
    wire::{Role, Span, SpanKind},
};

pub const TEXT: Text = Text {
    summary: "more calls went out under a span than hang there",
    help: "give each parallel call its own copy of the context, and inject it when the call is sent",
    example: "",
    finds: "Suspected, where the wire was not seen: of the call spans under one span, some have their callee's span \
        under them, and another has it in a different trace. With the wire's evidence, the same fault is a \
        `misparented_span` or a `context_dropped`.",
    matters: "The trace shows only part of the fan-out, and the part that is missing may be the slow one.",
    fix: "Look for a thread pool, a queue or a batch on the way that does not pass the context on.",
    legitimate: "Another client may have made a call with the same method, tool and id at the same moment. The \
        finding is withdrawn when the true callee's span arrives. A callee whose span never comes is not reported.",
};

/// For a caller whose callee is elsewhere, if a sibling's is in place.
pub fn check<'a>(world: &World, caller: &Span) -> Option<Violation<'a>> {
    let siblings = world.forest.children(caller.parent()?);
    let calls: Vec<_> =
        siblings.filter(|it| it.kind == SpanKind::Client && it.role() == Some(Role::Operation)).collect();
    let joined = calls.iter().filter(|call| has_callee(world, call)).count();
    let message =
        phrase!("{} calls went out under one span, and the callees of {} hang there", calls.len(), joined);
    (joined > 0)
        .then(|| Violation::new(Rule::FanoutMismatch, Level::Suspected, Subject::maker_of(caller), message))
}
