//! The stray callee is found in [`super::misparented_span`]; this file says when it is one of a fan-out.

use super::{maker, misparented_span::is_answered_by};
use crate::{
    record::Rule,
    rules::{Account, Case, Subject, Text},
    wire::{Role, Span, SpanKind},
};

pub const TEXT: Text = Text {
    summary: "more calls went out under a span than hang there",
    help: "give each parallel call its own copy of the context, and inject it when the call is sent",
    finds: "Suspected, where the wire was not seen: of the call spans under one span, some have their callee's span \
        under them, and another has it in a different trace. With the wire's evidence, the same fault is a \
        `misparented_span` or a `context_dropped`.",
    matters: "The trace shows only part of the fan-out, and the part that is missing may be the slow one.",
    fix: "Look for a thread pool, a queue or a batch on the way that does not pass the context on.",
    legitimate: "Another client may have made a call with the same method, tool and id at the same moment. The \
        finding is withdrawn when the true callee's span arrives. A callee whose span never comes is not reported.",
};

pub fn has_callee(case: &Case, caller: &Span) -> bool {
    let forest = &case.world.forest;
    let mut namesakes = caller.call_name().into_iter().flat_map(|name| forest.of_call(&name));
    forest.close_below(caller.id).any(|span| span.kind == SpanKind::Server)
        || namesakes.any(|span| is_answered_by(caller, span))
}

pub fn account(case: &Case, caller: &Span, callee: &Span) -> Option<(Rule, Subject, Account)> {
    let siblings = case.world.forest.children(caller.parent()?);
    let calls: Vec<_> =
        siblings.filter(|it| it.kind == SpanKind::Client && it.role() == Some(Role::Operation)).collect();
    let joined = calls.iter().filter(|call| has_callee(case, call)).count();
    let message =
        format!("{} calls went out under one span, and the callees of {joined} hang there", calls.len());
    let account = Account::new(message).with("caller", caller).with("callee", callee);
    (joined > 0).then(|| (Rule::FanoutMismatch, maker(caller), account))
}
