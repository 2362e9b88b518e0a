//! How a cancel came and where it stopped, as lines of evidence: each cancel, and then each hop that it did not take.

use super::{
    values::named,
    violation::{Subject, Violation},
};
use crate::{
    model::{Answer, Chain, Errand},
    record::{Level, Phrase, Rule, Value, phrase},
    wire::Time,
};

/// The doubt about any delegated work that goes on.
pub const OUTLIVES: &str =
    "the work was meant to outlive its parent; delegate it with a resume_nonce to say so";
/// Of the errands above a cancel and of those below it.
const MAX_TOLD: usize = 8;

/// Each task that is left running has a finding of its own, and all that is written after one cancel has one.
fn subject(rule: Rule, chain: &Chain) -> Subject {
    subject_of(if rule == Rule::WorkAfterCancel { chain.last() } else { chain.cancelled })
}

pub fn subject_of(errand: &Errand) -> Subject {
    errand.task.as_ref().map_or(Subject::Call(errand.call), |&(key, _)| Subject::Task(key))
}

/// A violation by what began at `time`, which `event` names. If the cancel was to take a hop, the last to get it is to blame.
pub fn tell<'a>(
    (rule, level): (Rule, Level),
    message: Phrase,
    chain: &Chain<'a>,
    (event, time): (&'static str, Time),
) -> Violation<'a> {
    let (cancelled, told) = (chain.cancelled, chain.told_next(time));
    let request = &cancelled.request;
    let mut violation =
        Violation::new(rule, level, subject(rule, chain), message).lifecycle(cancelled.lifecycle());
    if !chain.below.is_empty() {
        violation = violation.blame(told.unwrap_or(cancelled).worker.clone());
    }
    let label = if cancelled.task.is_some() { "task" } else { "call" };
    violation = violation.carried(label, named(cancelled.call, request), request.context());
    for errand in chain.above.iter().take(MAX_TOLD).chain([&cancelled]).chain(&told) {
        violation = violation.optional_fact("cancel", cancel(errand));
    }
    violation = match chain.cancel.effective {
        Some(effective) if effective < time => {
            violation.fact("cancelled", phrase!("{} before {}", time.since(effective), event))
        }
        Some(effective) => violation.fact("cancelled", phrase!("{} after {}", effective.since(time), event)),
        None => violation,
    };
    for (above, errand) in chain.errands().zip(&chain.below).take(MAX_TOLD) {
        violation = violation.fact("hop", hop(above, errand, chain.was_awaited(errand, time)));
    }
    violation
}

/// Its task, or else its request.
pub fn what(errand: &Errand) -> Value {
    if errand.task.is_some() { errand.lifecycle().into() } else { named(errand.call, &errand.request) }
}

/// Its task, or else its worker.
pub fn who(errand: &Errand) -> Value {
    if errand.task.is_some() { errand.lifecycle().into() } else { worker(errand) }
}

pub fn worker(errand: &Errand) -> Value {
    errand.worker.as_ref().map_or("a process that is not observed".into(), Value::from)
}

fn cancel(errand: &Errand) -> Option<Phrase> {
    let cancel = errand.cancel.as_ref()?;
    let outcome = match (cancel.effective, cancel.answer.map(|(_, answer)| answer), &errand.task) {
        (_, None, None) => "has not answered it",
        (_, Some(Answer::Success), None) => "answered it all the same",
        (_, Some(Answer::Error), None) => "answered it with an error",
        (Some(_), ..) => "reported it cancelled",
        (None, Some(Answer::Success), _) => "agreed, and has not reported it cancelled",
        (None, Some(Answer::Error), _) => "refused",
        (None, None, _) => "has not answered",
    };
    let (what, worker) = (errand.lifecycle(), worker(errand));
    Some(match &cancel.request {
        Some((call, request)) => phrase!("{} for {}; {} {}", named(*call, request), what, worker, outcome),
        None if errand.task.is_none() => phrase!("of {} by its caller; {} {}", what, worker, outcome),
        None => phrase!("of {}; {} {}", what, worker, outcome),
    })
}

fn hop(above: &Errand, errand: &Errand, was_awaited: bool) -> Phrase {
    let (from, call, to) = (worker(above), named(errand.call, &errand.request), worker(errand));
    let waiting = if was_awaited { "and was waiting for it" } else { "and was not seen to wait for it" };
    match &errand.task {
        Some(_) => phrase!("{} gave {} to {} by {}, {}", from, errand.lifecycle(), to, call, waiting),
        None => phrase!("{} sent {} to {}, {}", from, call, to, waiting),
    }
}
