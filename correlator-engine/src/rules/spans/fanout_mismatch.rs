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
    example: "An agent makes three tool calls in parallel under one span. One of the calls goes through a \
        queue that does not pass the context on. The trace shows three client spans but only two server \
        spans, and the third server span is in a trace of its own.",
    finds: "Suspected when correlator sees only spans and no traffic, as under `correlator gate`, and both \
        of these hold for the client spans under one parent:\n\n\
        - At least one client span has the matching server span under it.\n\
        - The matching server span of another client span is in a different trace.\n\n\
        When correlator sees the traffic too, it reports the same fault as `misparented_span` or \
        `context_dropped`.",
    matters: "The trace shows only part of the fan-out, and the missing part may be the slow one.",
    fix: "Look for a thread pool, a queue or a batch between the caller and the server that does not pass \
        the context on. Give each parallel call its own copy of the context, and inject that copy when the \
        call is sent.",
    legitimate: "Another client may have made a call with the same method, tool and id at the same moment. \
        The finding is withdrawn when the right server span arrives. A call whose server span never arrives \
        is not reported.",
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
