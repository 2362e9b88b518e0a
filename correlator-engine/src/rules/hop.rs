//! A hop: a served request, and an operation that its process sends in the same trace.

use super::Case;
use crate::{
    model::{Call, MAX_CONSULTED},
    record::Level,
    wire::Context,
};

/// The mildest of a change's verdicts against each request that may have caused the call, with that
/// request's context. Nothing if any of them explains it.
pub fn mildest<'a, T>(
    case: &Case<'a>,
    call: &Call,
    verdict: impl Fn(&Context, &Context) -> Option<(Level, T)>,
) -> Option<(Level, T, &'a Context)> {
    let (sender, (parent, sent)) = (case.world.sender(call)?, call.request.carriers().next()?);
    let verdicts = sender
        .serving
        .inbound(parent.trace)
        .map(|inbound| verdict(inbound, sent).map(|(level, why)| (level, why, &**inbound)));
    let mildest =
        verdicts.reduce(|mildest, next| mildest.zip(next).map(|(a, b)| if b.0 < a.0 { b } else { a }))??;
    // Where the trace is its own, a request in it is a callback, and no cause of what it sends.
    let is_origin = case.world.trace_use(sender.id, parent.trace).is_some_and(|used| used.is_origin);
    let saw_all = sender.serving.within(parent.trace).nth(MAX_CONSULTED).is_none()
        && !sender.had_recent_gap(case.world.now);
    let (level, why, inbound) = (saw_all && !is_origin).then_some(mildest)?;
    // A request from before the attach may be the cause, unless the parent id shows which one is.
    let is_cause_certain = inbound.parent == sent.parent || sender.is_fully_seen(case.world.now);
    Some((if is_cause_certain { level } else { Level::Suspected }, why, inbound))
}
