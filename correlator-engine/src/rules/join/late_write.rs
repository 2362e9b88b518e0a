//! A write on one host, for work that was called off on another.
//!
//! No two clocks are compared. A call is received no sooner than it is sent. So if the write began longer after the
//! call's arrival than the cancel came after its sending, the write came last.

use std::time::Duration;

use smallvec::SmallVec;

use super::{
    ends::Ends,
    parties::{context, sighting, subject, what, who},
};
use crate::{
    record::{Level, Lifecycle, Rule, phrase},
    rules::{
        cancel_story::OUTLIVES,
        violation::{Afar, Violation},
        write_after_cancel::{FINISHES, IN_TRACE, QUEUED},
    },
    wire::{Doubt, HopId, JoinFact, JoinRecord, LATE_WRITE},
};

const MAX_HOPS: usize = 16;
/// Two clocks that NTP steers differ in pace by one part in this at most.
const DRIFT: u32 = 1000;
const SENT_AGAIN: &str = "another client sent the same message again, and the write is for that call";

/// The cancels, delegations and excuses that are filed under one id.
pub type ByHop<'a> = ahash::HashMap<HopId, SmallVec<[&'a JoinRecord; 2]>>;

/// The way from a cancel down to a write.
struct Way<'a> {
    cancel: &'a JoinRecord,
    /// From the write upwards.
    delegations: SmallVec<[&'a JoinRecord; 2]>,
    /// At least this long passed between the sending of the cancel's call and the write.
    elapsed: Duration,
    doubts: SmallVec<[Doubt; 2]>,
}

pub fn check<'a>(
    write: &JoinRecord,
    by_hop: &ByHop,
    ends: &Ends,
    hasher: &ahash::RandomState,
) -> Option<Violation<'a>> {
    let JoinFact::Wrote { task: written_for, .. } = &write.fact else { return None };
    let Way { cancel, delegations, elapsed, mut doubts } = way_to(write, by_hop)?;
    let (after, task, is_abandoned) = match &cancel.fact {
        JoinFact::Abandoned { after, task, doubt } => {
            doubts.extend(*doubt);
            (*after, task, true)
        }
        // Its worker may be passing the cancel on, so only that worker's own write is late.
        JoinFact::Cancelled { after, task } if delegations.is_empty() => (*after, task, false),
        _ => return None,
    };
    if delegations.is_empty()
        && task.as_ref().zip(written_for.as_ref()).is_some_and(|(it, other)| it != other)
    {
        return None;
    }
    let may_be_sent_again = match delegations.last() {
        // Both are filed under their hop's id too, and only the gate that has that knows all who sent it.
        None if write.filed_under != write.hop.0 => return None,
        None => ends.may_be_several_calls(cancel),
        // In a trace, only the span tells one send from another.
        Some(first) => matches!(first.fact, JoinFact::Delegated { parent_span: Some(span), .. }
            if cancel.context.is_some_and(|sent| sent.span != span)),
    };
    if write.trace().zip(cancel.trace()).is_some_and(|(it, other)| it != other) {
        doubts.push(Doubt::OtherWork);
    }
    // Each write on the way is seen only when it returns.
    let error = LATE_WRITE * (2 + delegations.len() as u32) + elapsed / DRIFT;
    let delay = elapsed.checked_sub(after + error).filter(|&delay| delay > QUEUED)?;

    let (agent, writer) = (who(&cancel.actor), who(&write.actor));
    let (culprit, message, story) = match is_abandoned {
        true => (
            cancel,
            phrase!("a cancel is not passed on by {}, and {} writes to memory", agent.clone(), writer),
            phrase!("{} had its own work cancelled, and sent no cancel for that call", agent),
        ),
        false => (
            write,
            phrase!("a task is reported as cancelled, and {} never hears of it and writes to memory", writer),
            phrase!("{} was told that the task is cancelled, as by another replica", agent),
        ),
    };
    let (tool, context) = (write.actor.tool.clone(), context(write));
    let violation = Violation::new(
        Rule::WriteAfterCancel,
        Level::confirmed_if(doubts.is_empty() && !may_be_sent_again),
        subject(hasher, cancel.hop),
        message,
    )
    .afar(Afar { culprit: culprit.actor.clone(), server: None, tool, context })
    .lifecycle(task.clone().map(Lifecycle::Task))
    .fact("call", sighting(cancel))
    .fact("cancel", story)
    .fact("cancelled", phrase!("at least {} before the write began", delay));
    let violation = delegations.iter().rev().fold(violation, |violation, hop| {
        violation.fact("hop", phrase!("{} sent {} for it", who(&hop.actor), what(&hop.actor)))
    });
    let violation = violation.fact("seen", sighting(write));
    let told = Doubt::ALL.into_iter().filter(|doubt| doubts.contains(doubt));
    Some(
        told.map(correct_program)
            .chain(may_be_sent_again.then_some(SENT_AGAIN))
            .fold(violation, Violation::doubt),
    )
}

/// Goes up to the nearest call that a cancel concerns.
fn way_to<'a>(write: &JoinRecord, by_hop: &ByHop<'a>) -> Option<Way<'a>> {
    let JoinFact::Wrote { after: mut elapsed, doubt, .. } = write.fact else { return None };
    let (mut hop, mut delegations, mut doubts) = (write.hop, SmallVec::new(), SmallVec::from_iter(doubt));
    for _ in 0..MAX_HOPS {
        let records = by_hop.get(&hop)?;
        // Of the cancels that relays tell of, the one that was not passed on counts.
        let rank = |record: &JoinRecord| match record.fact {
            JoinFact::Excused => Some((2, Duration::ZERO)),
            JoinFact::Abandoned { after, .. } => Some((1, after)),
            JoinFact::Cancelled { after, .. } => Some((0, after)),
            _ => None,
        };
        if let Some(&cancel) = records.iter().filter(|it| rank(it).is_some()).max_by_key(|it| rank(it)) {
            return Some(Way { cancel, delegations, elapsed, doubts });
        }
        // A call that was sent for two requests is neither's for sure.
        let [delegation] = records[..] else { return None };
        let JoinFact::Delegated { parent, after, doubt, .. } = delegation.fact else { return None };
        (hop, elapsed) = (parent, elapsed + after);
        delegations.push(delegation);
        doubts.extend(doubt);
    }
    None
}

fn correct_program(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::OtherWork => IN_TRACE,
        Doubt::NotAwaited => OUTLIVES,
        Doubt::Gap => "the cancel was passed on during a gap in the capture",
        Doubt::Answered => FINISHES,
    }
}
