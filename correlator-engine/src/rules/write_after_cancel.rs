use std::time::Duration;

use smallvec::SmallVec;

use super::{cancel_story, case::Case, text::Text, violation::Violation};
use crate::{
    model::{Answer, Call, Chain, Rival, Tie, World},
    record::{Level, Phrase, Rule, phrase},
};

/// An SDK hands a call to a writer of its own, so one made before a cancellation can be written this long after.
pub const QUEUED: Duration = Duration::from_millis(50);
pub const IN_TRACE: &str =
    "the write is for other work in the same trace; tag writes with task_status to settle it";
pub const FINISHES: &str = "the server chose to finish the call, as MCP allows";

pub const TEXT: Text = Text {
    summary: "cancelled work writes to memory",
    help: "on a cancel, stop background work and cancel what was delegated; or tag the write with \
        task_status=cancelled",
    example: "An agent delegates part of a task to a worker, and the user then cancels the task. The agent \
        reports `canceled` and closes its stream to the worker, but sends the worker no `CancelTask`. The \
        worker finishes, and stores its result in a memory server that other agents read.",
    finds: "Confirmed when a call that writes to a memory server starts in any of these situations:\n\n\
        - Its A2A or MCP task has been reported as cancelled.\n\
        - The MCP call that it works for was cancelled, and is never answered.\n\
        - It works for a task or a call that the cancelled work had delegated, at any depth. Each delegation \
        on the way must have been waited for, by a blocking call, a stream or polling. The finding then \
        names the agent that did not pass the cancel on.\n\n\
        Only suspected in any of these cases:\n\n\
        - A delegation on the way was not being waited for.\n\
        - The cancelled MCP call was answered after all.\n\
        - The write starts after the cancel was requested, but before the cancel took effect or within 50 ms \
        after that.\n\
        - The cancel was answered with success, but the task is never reported as cancelled.\n\
        - Other work could explain the write, or there was a gap in the capture.\n\n\
        The write is marked as quarantined, unless correlator saw evidence against the finding: other work \
        that could explain the write, a result for the cancelled call, or a task that was not reported as \
        cancelled.",
    matters: "The entry looks like the result of finished work, so other agents will trust it.",
    fix: "Make a cancel reach all of the task's work:\n\n\
        - Tie background work to its task. An SDK cancels the handler, but not the work that the handler \
        started in the background. Use a task group or an abort signal, or stop that work in your cancel \
        handler.\n\
        - Catch the cancellation around each remote call, and send `CancelTask` for the delegated task. \
        Closing a stream does not cancel its task. docs/advisories.md lists the frameworks that only close \
        the stream.\n\
        - If a partial result is worth keeping, send `task_status=cancelled` in `_meta` or `baggage`, and \
        store that status with the entry.\n\
        - If delegated work is meant to outlive its parent, put a `resume_nonce` in the `metadata`, `_meta` \
        or `baggage` of the request that delegates it.",
    legitimate: "These writes are not reported:\n\n\
        - A write that began before the cancel, or that follows a refused cancel.\n\
        - A write that is tagged with `task_status=cancelled`.\n\
        - The orchestrator's own record of the cancellation.\n\
        - A write by a retry of the task, or by a task that ran beside the cancelled task, even in the same \
        trace.\n\n\
        Two correct writes are suspected: another task's write of text that only the cancelled task had \
        received, and the first write of a timer that has no context.",
};

/// The correct programs that a write may be of.
#[derive(Default)]
struct Doubts {
    all: SmallVec<[&'static str; 2]>,
    /// Something was seen that speaks for one of them. Otherwise evidence is only lacking.
    has_evidence: bool,
}

impl Doubts {
    fn lacking(&mut self, applies: bool, doubt: &'static str) {
        self.all.extend(applies.then_some(doubt));
    }

    fn seen(&mut self, applies: bool, doubt: &'static str) {
        self.lacking(applies, doubt);
        self.has_evidence |= applies;
    }
}

pub fn check<'a>(
    case: &Case<'a>,
    call: &'a Call,
    chain: &Chain<'a>,
    is_settled: bool,
) -> Option<Violation<'a>> {
    let is_accepted = chain.cancel.effective.is_some() || chain.cancel.is_accepted();
    // What a server does to carry out a write is part of that write.
    let is_part_of_write = chain.errands().any(|errand| errand.request.writes_memory());
    if !is_accepted || is_part_of_write || (call.request.has_resume_nonce && !chain.below.is_empty()) {
        return None;
    }
    let mut doubts = Doubts::default();
    doubt_owner(&mut doubts, case.world, chain, is_settled);
    doubt_cancel(&mut doubts, case.world, call, chain, is_settled);
    if !chain.below.is_empty() {
        doubt_hops(&mut doubts, case.world, call, chain, is_settled);
    }
    let verdict = (Rule::WriteAfterCancel, Level::confirmed_if(doubts.all.is_empty()));
    let violation = cancel_story::tell(verdict, message(call, chain), chain, ("the write began", call.began))
        .call(call)
        .quarantine_if(!doubts.has_evidence)
        .seen(call);
    Some(doubts.all.into_iter().fold(violation, Violation::doubt))
}

fn message(call: &Call, chain: &Chain) -> Phrase {
    let (cancelled, writer) = (cancel_story::what(chain.cancelled), cancel_story::who(chain.last()));
    if chain.cancel.effective.is_none_or(|effective| call.began <= effective) {
        phrase!("memory is written for {} after it was asked to cancel", cancelled)
    } else if chain.told_next(call.began).is_some() {
        phrase!("the cancel of {} is passed on, and {} writes to memory all the same", cancelled, writer)
    } else if chain.below.first().is_some_and(|first| Some(first.began) < chain.cancel.effective) {
        let agent = cancel_story::worker(chain.cancelled);
        phrase!("the cancel of {} is not passed on by {}, and {} writes to memory", cancelled, agent, writer)
    } else {
        phrase!("memory is written for {} after it was cancelled", cancelled)
    }
}

fn doubt_owner(doubts: &mut Doubts, world: &World, chain: &Chain, is_settled: bool) {
    const ELSEWHERE: &str =
        "the write is for other work; send a context with each request and call to settle it";
    let (tie, rival) = (chain.tie(), world.rival_in(chain));
    let other_work = if tie == Some(Tie::Trace) { IN_TRACE } else { ELSEWHERE };
    let is_by_elimination = chain.owner.is_some_and(|owner| owner.tie >= Tie::Alone);
    // A background job would write again.
    let is_repeated = is_by_elimination && chain.last().guessed_writes > 1;
    // An agent that was cancelled may have stopped, and one that was never told has no reason to.
    let is_expected = chain.last().is_in_pattern || (is_settled && !chain.below.is_empty());
    if is_repeated || rival > Some(Rival::Unseen) {
        doubts.seen(true, other_work);
    } else {
        let is_guess = tie == Some(Tie::Guess) || (is_by_elimination && !is_expected);
        doubts.lacking(is_guess || rival.is_some(), other_work);
    }
}

fn doubt_cancel(doubts: &mut Doubts, world: &World, call: &Call, chain: &Chain, is_settled: bool) {
    let Some(effective) = chain.cancel.effective else {
        return doubts
            .seen(true, "the task could not be stopped, and its caller knows that its result stands");
    };
    doubts
        .lacking(call.began < effective + QUEUED, "the write was already queued when the task was cancelled");
    let error = world.clock_error(chain, call);
    doubts.lacking(
        !error.is_zero() && call.began < effective + QUEUED + error,
        "the write came first, and the hosts' clocks cannot tell",
    );
    if chain.cancelled.task.is_none() {
        match chain.cancel.answer {
            Some((_, Answer::Success)) => doubts.seen(true, FINISHES),
            Some((_, Answer::Error)) => doubts.lacking(true, FINISHES),
            None => doubts.lacking(!is_settled || world.may_have_missed(chain), FINISHES),
        }
    }
}

fn doubt_hops(doubts: &mut Doubts, world: &World, call: &Call, chain: &Chain, is_settled: bool) {
    const ON_ITS_WAY: &str = "the cancel was on its way when the write began";
    match chain.told_next(call.began).and_then(|errand| errand.cancel.as_ref()) {
        Some(cancel) if cancel.effective.is_none() && cancel.answer.is_some() => {
            doubts.seen(true, "the delegated task could not be stopped, and its caller knows that");
        }
        Some(_) => doubts.lacking(true, ON_ITS_WAY),
        None if chain.below.iter().any(|errand| !chain.was_awaited(errand, call.began)) => {
            doubts.lacking(true, cancel_story::OUTLIVES);
        }
        None => doubts.lacking(
            !(is_settled || chain.is_overdue(world.now)) || world.may_have_missed(chain),
            ON_ITS_WAY,
        ),
    }
}
