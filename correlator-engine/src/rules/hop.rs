//! A hop: a served request, and an operation that its process sends in the same trace.

use std::rc::Rc;

use super::case::Case;
use crate::{
    model::{Call, MAX_CONSULTED},
    record::Level,
    wire::Context,
};

/// The mildest of a change's verdicts against each request that may have caused the call, with that
/// request's context. Nothing if any of them explains it.
pub fn mildest<'a, T>(
    &Case { world, .. }: &Case<'a>,
    call: &Call,
    verdict: impl Fn(&Context, &Context) -> Option<(Level, T)>,
) -> Option<(Level, T, &'a Rc<Context>)> {
    let (sender, (parent, sent)) = (world.sender(call)?, call.request.carriers().next()?);
    let mut mildest: Option<(Level, T, _)> = None;
    for inbound in world.serving(sender).inbound(parent.trace) {
        let (level, why) = verdict(inbound, sent)?;
        if mildest.as_ref().is_none_or(|(least, ..)| level < *least) {
            mildest = Some((level, why, inbound));
        }
    }
    let (level, why, inbound) = mildest?;
    // Where the trace is its own, a request in it is a callback, and no cause of what it sends.
    let used = world.trace_use(sender.id, parent.trace);
    let is_origin = used.is_some_and(|used| used.is_origin);
    let open = world.serving(sender).within(parent.trace).take(MAX_CONSULTED + 1).count();
    if is_origin || open > MAX_CONSULTED || sender.had_recent_gap(world.now) {
        return None;
    }
    // A request from before the attach may be the cause, or one that has been answered, unless the parent id shows
    // which one is.
    let has_answered = used.is_some_and(|used| used.served as usize > open);
    let is_cause_certain =
        inbound.parent == sent.parent || (sender.is_fully_seen(world.now) && !has_answered);
    Some((if is_cause_certain { level } else { Level::Suspected }, why, inbound))
}
