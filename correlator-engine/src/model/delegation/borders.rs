//! Where a tree of errands enters this host, and where it leaves. A gate joins the parts.

use compact_str::CompactString;

use super::{
    chain::Chain,
    errand::{Errand, Owner, SETTLING, Tie},
};
use crate::{
    model::{
        state::{call::Call, process::Party},
        world::World,
    },
    table::Handle,
    wire::{CallId, Doubt, JoinFact, Request, TaskState, Time},
};

const MAX_DEPTH: usize = 32;

/// What has become of a call to another host.
pub enum Fate {
    /// A cancel may yet concern it.
    Open,
    /// It has ended before any did.
    Over,
    /// With the agent that did not pass the cancel on, if that is the fact.
    CalledOff(JoinFact, Option<Party>),
}

impl World {
    /// The request from elsewhere that a call is being sent for, unless a cancel has come here: the rules judge that.
    pub fn entry_of(&self, call: &Call) -> Option<(&Errand, Option<Doubt>)> {
        let (mut request, mut sent) = (&*call.request, Some(call));
        let (mut owner, mut doubt) = (self.errands.owners.get(call.handle)?, None);
        for _ in 0..MAX_DEPTH {
            let [only] = owner.errands[..] else { return None };
            let errand =
                self.errands.all.at(only).filter(|it| it.cancel.is_none() && it.finished.is_none())?;
            // What a server does to carry out a write is part of that write.
            if outlives(request) || owner.tie == Tie::Guess || errand.request.writes_memory() {
                return None;
            }
            doubt = doubt.or((!self.is_sure(owner, errand, sent)).then_some(Doubt::OtherWork));
            (request, sent) = (&errand.request, self.calls.get(errand.sent));
            let Some(above) = &errand.owner else {
                return sent.is_none_or(|it| it.sender.is_none()).then_some((errand, doubt));
            };
            doubt = doubt.or((errand.awaited_until < Some(call.began)).then_some(Doubt::NotAwaited));
            owner = above;
        }
        None
    }

    /// Rivals are looked for only once a cancel has come, and none has.
    fn is_sure(&self, owner: &Owner, errand: &Errand, call: Option<&Call>) -> bool {
        let Some(worker) = errand.worker_id().and_then(|worker| self.processes.get(worker)) else {
            return false;
        };
        let is_alone_in_trace = || {
            let turns = errand.task_key().and_then(|key| self.tasks.get(key)).map_or(1, |it| it.turns.len());
            let mut uses = errand.request.traces().filter_map(|trace| self.trace_use(worker.id, trace));
            uses.next().is_some_and(|used| used.served as usize <= turns && !used.is_origin)
        };
        let may_be_taken_over = |call: &Call| {
            let cause = self.causes.of(call).zip(self.causes.job_of(call));
            cause.is_some_and(|(cause, job)| self.may_have_successor(call, cause, job))
        };
        let is_tied = match owner.tie {
            Tie::Cause => !call.is_some_and(may_be_taken_over),
            Tie::Ancestry => true,
            Tie::Words | Tie::Trace => is_alone_in_trace(),
            Tie::Alone | Tie::Guess => false,
        };
        is_tied && owner.rival.is_none() && !worker.had_recent_gap(self.now)
    }

    /// Whether its sender waits for its outcome, or did until that came.
    pub fn is_awaited(&self, call: &Call) -> bool {
        let errand = self.errands.all.get(&call.id);
        errand.is_none_or(|it| it.finished.is_some() || it.awaited_until > Some(self.now + SETTLING))
    }

    pub fn fate_of(&self, handle: Handle<Call>, id: CallId, now: Time) -> Fate {
        match (self.errands.all.get(&id), self.calls.get(handle)) {
            (Some(errand), _) => self.fate_of_errand(errand, now),
            (None, Some(call)) if call.ended() == Time::END || self.errands.may_be_late(call) => {
                self.fate_of_call(call, now)
            }
            (None, _) => Fate::Over,
        }
    }

    fn fate_of_errand(&self, errand: &Errand, now: Time) -> Fate {
        let task = || errand.task.as_ref().map(|(_, id)| id.clone());
        if let Some(cancel) = &errand.cancel {
            let fact = match cancel.effective {
                // Only a task is reported as cancelled. The cancel of a call may still be on its way.
                Some(time) if errand.task.is_some() => {
                    JoinFact::Cancelled { after: time.since(errand.began), task: task() }
                }
                None if cancel.answer.is_none() && now < cancel.asked + SETTLING => return Fate::Open,
                _ => JoinFact::Excused,
            };
            return Fate::CalledOff(fact, None);
        }
        match errand.is_threatened().then(|| self.chain(errand, Time::END)).flatten() {
            Some(chain) => self.fate_below(&chain, errand.began, task(), now),
            None if errand.finished.is_some() => Fate::Over,
            None => Fate::Open,
        }
    }

    fn fate_of_call(&self, call: &Call, now: Time) -> Fate {
        let chain =
            self.errands.owners.get(call.handle).filter(|_| !outlives(&call.request)).and_then(|owner| {
                let [only] = owner.errands[..] else { return None };
                let errand = self.errands.all.at(only).filter(|it| it.is_threatened())?;
                Some(Chain { owner: Some(owner), ..self.chain(errand, Time::END)? })
            });
        match chain.filter(|chain| chain.cancel.asked < call.ended()) {
            Some(chain) => self.fate_below(&chain, call.began, None, now),
            None if call.ended() == Time::END => Fate::Open,
            None => Fate::Over,
        }
    }

    /// Of what began at this time, below a cancel that has not been passed on to it.
    fn fate_below(&self, chain: &Chain, began: Time, task: Option<CompactString>, now: Time) -> Fate {
        let (cancel, is_of_call) = (chain.cancel, chain.cancelled.task.is_none());
        let is_settled = cancel.asked + SETTLING <= now;
        let Some(effective) = cancel.effective else {
            return if is_settled { Fate::Over } else { Fate::Open };
        };
        // MCP lets a server finish a cancelled call, so its answer is waited for.
        if !chain.is_overdue(now) || (is_of_call && cancel.answer.is_none() && !is_settled) {
            return Fate::Open;
        }
        if chain.below.iter().any(|errand| errand.cancel.is_some()) || chain.tie() == Some(Tie::Guess) {
            return Fate::CalledOff(JoinFact::Excused, None);
        }
        let doubts = [
            (
                self.rival_in(chain).is_some() || chain.owner.is_some_and(|it| it.tie >= Tie::Alone),
                Doubt::OtherWork,
            ),
            (chain.below.iter().any(|errand| !chain.was_awaited(errand, errand.began)), Doubt::NotAwaited),
            (self.may_have_missed(chain), Doubt::Gap),
            (is_of_call && cancel.answer.is_some(), Doubt::Answered),
        ];
        let doubt = doubts.into_iter().find_map(|(applies, doubt)| applies.then_some(doubt));
        let after = effective.since(began);
        Fate::CalledOff(JoinFact::Abandoned { after, task, doubt }, chain.cancelled.worker.clone())
    }
}

/// It says that a cancel above it does not concern it.
fn outlives(request: &Request) -> bool {
    request.has_resume_nonce || request.task_status == Some(TaskState::Cancelled)
}
