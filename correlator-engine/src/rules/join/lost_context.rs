//! A call that leaves one host with a context, and reaches another without it.

use super::{
    ends::{Ends, relays},
    parties::{context, is_same_process, sighting, subject},
};
use crate::{
    record::{Level, Rule},
    rules::violation::{Afar, Violation},
    wire::{Arrival, JoinFact, JoinRecord, TraceId},
};

const RESTARTS: &str = "a proxy between the two restarts traces on purpose";
const OTHER_WAY: &str = "the message went the other way, from the receiver to the sender, as through a queue";

/// `ends` are filed under the same id as `received`.
pub fn check<'a>(received: &JoinRecord, ends: &Ends, hasher: &ahash::RandomState) -> Option<Violation<'a>> {
    if ends.are_too_many() || has_unknown_sender(ends) {
        return None;
    }
    // What a relay sends comes after what it has received.
    let senders = || ends.sends.iter().copied().filter(|it| !is_same_process(&it.actor, &received.actor));
    // A sender with no context has lost it itself, if at all, and its own node says so.
    if senders().any(|sender| sender.context.is_none() || share_a_trace(sender, received)) {
        return None;
    }
    // A call has one last stop. Of two relays, only a trace from the call's origin shows which came first.
    let is_above = |sender: &JoinRecord| {
        !ends.is_passed_on(received) || ends.origins().any(|it| share_a_trace(it, sender))
    };
    let may_be_above = |sender: &&JoinRecord| match relays(sender) {
        None => true,
        // Its trace may have begun after every arrival that had none.
        Some(Arrival::Bare) => false,
        Some(Arrival::Traced) if ends.onward(received).any(|it| share_a_trace(it, sender)) => false,
        Some(Arrival::Traced) => is_above(sender) || sender.time <= received.time,
    };
    let sender =
        senders().filter(may_be_above).max_by_key(|&it| (is_above(it), relays(it).is_some(), it.time))?;
    // No node sees a message go through a queue, so only the clocks speak against that.
    let is_in_order = is_above(sender) && sender.time <= received.time;
    let message = match received.context {
        None => "a call leaves one host with a context, and reaches another with none",
        Some(_) => "a call leaves one host in one trace, and reaches another in a different one",
    };
    let level = Level::confirmed_if(is_in_order && received.context.is_none());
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
        .fact("lost", "between the two, in a proxy, a load balancer or a gateway that is not observed");
    Some(violation.doubt(if is_in_order { RESTARTS } else { OTHER_WAY }))
}

/// Whether some arrival has a sender that is not known, and that may have had no context.
fn has_unknown_sender(ends: &Ends) -> bool {
    // With no origin in sight, one relay had the call from outside. Any more would hide a stranger's call.
    let relayed = || ends.arrivals.iter().filter(|it| it.context.is_some() && ends.is_passed_on(it));
    let entry = relayed().min_by_key(|it| it.time).filter(|_| ends.origins().next().is_none());
    let from_outside =
        entry.map_or(0, |entry| relayed().filter(|it| is_same_process(&it.actor, &entry.actor)).count());
    ends.arrivals.len() - from_outside > ends.sends.len()
}

fn share_a_trace(one: &JoinRecord, other: &JoinRecord) -> bool {
    traces(one).any(|one| traces(other).any(|other| one.continues(other) || other.continues(one)))
}

fn traces(end: &JoinRecord) -> impl Iterator<Item = TraceId> {
    let also =
        if let JoinFact::Sent { also, .. } | JoinFact::Received { also } = end.fact { also } else { None };
    end.trace().into_iter().chain(also)
}
