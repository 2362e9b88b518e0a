//! A call that leaves one host with a context, and reaches another without it.

use smallvec::SmallVec;

use super::parties::{context, is_same_process, sighting, subject};
use crate::{
    record::{Level, Rule},
    rules::violation::{Afar, Violation},
    wire::{JoinFact, JoinRecord, TraceId},
};

/// A name with more ends than this is a constant of someone's, and no call's own.
const MAX_ENDS: usize = 8;

/// `all` are filed under the same id as `received`.
pub fn check<'a>(
    received: &JoinRecord,
    all: &[&JoinRecord],
    hasher: &ahash::RandomState,
) -> Option<Violation<'a>> {
    let ends = |is_end: fn(&JoinFact) -> bool| all.iter().copied().filter(move |it| is_end(&it.fact));
    let sent: SmallVec<[_; 2]> = ends(|fact| matches!(fact, JoinFact::Sent { .. })).collect();
    let arrivals = || ends(|fact| matches!(fact, JoinFact::Received { .. }));
    // Otherwise some sender is not known, and may have had no context.
    if sent.len() > MAX_ENDS || arrivals().count() > sent.len() {
        return None;
    }
    // What a relay sends comes after what it has received.
    let senders = || sent.iter().copied().filter(|it| !is_same_process(&it.actor, &received.actor));
    // A sender with no context has lost it itself, if at all, and its own node says so.
    let explains = |sender: &JoinRecord| {
        sender.context.is_none()
            || traces(received).any(|got| traces(sender).any(|it| got.continues(it) || it.continues(got)))
    };
    if senders().any(explains) {
        return None;
    }
    let is_relay = |sender: &JoinRecord| arrivals().any(|it| is_same_process(&it.actor, &sender.actor));
    let sender = senders().max_by_key(|&it| (is_relay(it), it.time))?;
    let (level, message) = match received.context {
        None => (Level::Confirmed, "a call leaves one host with a context, and reaches another with none"),
        Some(_) => {
            (Level::Suspected, "a call leaves one host in one trace, and reaches another in a different one")
        }
    };
    let pair = subject(hasher, (&sender.actor.host, sender.actor.pid, &received.actor.service));
    let afar = Afar {
        culprit: sender.actor.clone(),
        server: received.actor.service.clone(),
        tool: sender.actor.tool.clone(),
        context: context(sender),
    };
    let violation = Violation::new(Rule::ContextDropped, level, pair, message)
        .afar(afar)
        .intended(sender.context)
        .fact("sent", sighting(sender))
        .fact("received", sighting(received))
        .fact("lost", "between the two, in a proxy, a load balancer or a gateway that is not observed")
        .doubt("that restarts traces on purpose");
    Some(violation)
}

fn traces(end: &JoinRecord) -> impl Iterator<Item = TraceId> {
    let also = if let JoinFact::Sent { also } | JoinFact::Received { also } = end.fact { also } else { None };
    end.trace().into_iter().chain(also)
}
