//! The way from a cancel down to a call.

use std::time::Duration;

use smallvec::SmallVec;

use super::errand::{Cancel, Errand, FORWARDING, Key, Owner, Rival, SETTLING, Tie};
use crate::{
    model::{state::call::Call, world::World},
    wire::{CallId, TaskState, Time},
};

const MAX_DEPTH: usize = 256;
/// What is sent this soon after a request has come is hardly a background job's.
const PROMPT: Duration = Duration::from_millis(100);

pub struct Chain<'a> {
    /// The nearest errand that had been cancelled, and its cancel.
    pub cancelled: &'a Errand,
    pub cancel: &'a Cancel,
    /// Those above it that had passed their cancel on to it, the topmost first.
    pub above: SmallVec<[&'a Errand; 2]>,
    /// Those below it, down to the one that the call is for.
    pub below: SmallVec<[&'a Errand; 2]>,
    /// What ties the call to the last errand.
    pub owner: Option<&'a Owner>,
}

impl<'a> Chain<'a> {
    /// The errand that the call is for.
    pub fn last(&self) -> &'a Errand {
        self.below.last().unwrap_or(&self.cancelled)
    }

    pub fn errands(&self) -> impl DoubleEndedIterator<Item = &'a Errand> {
        [self.cancelled].into_iter().chain(self.below.iter().copied())
    }

    /// The lowest errand that the cancel was passed on to, by this time or else soon enough.
    pub fn told_next(&self, time: Time) -> Option<&'a Errand> {
        let is_in_time = |cancel: &Cancel| cancel.asked <= time || !self.is_overdue(cancel.asked);
        self.below.iter().copied().rfind(|errand| errand.cancel.as_deref().is_some_and(is_in_time))
    }

    /// Whether the cancel has had the time to be passed on.
    pub fn is_overdue(&self, time: Time) -> bool {
        self.cancel.effective.is_some_and(|effective| effective + FORWARDING <= time)
    }

    /// When the cancel came or, for an errand that began later, at this time.
    pub fn was_awaited(&self, errand: &Errand, time: Time) -> bool {
        errand.awaited_until >= Some(if errand.began < self.cancel.asked { self.cancel.asked } else { time })
    }

    /// Of the weakest link. That an agent had nothing else to do is not enough for a hop, unless its timing agrees.
    pub fn tie(&self) -> Option<Tie> {
        let hops = self.errands().zip(&self.below).filter_map(|(above, errand)| {
            let is_timely = errand.began < above.began + PROMPT || errand.hung_up_for == Some(above.handle);
            let tie = errand.owner.as_ref()?.tie;
            Some(if tie == Tie::Alone && !is_timely { Tie::Guess } else { tie })
        });
        hops.chain(self.owner.map(|owner| owner.tie)).max()
    }
}

impl World {
    /// Absent unless a cancel had been asked for when the call began, whichever errand it is for.
    pub fn chain_to<'a>(&'a self, call: &Call) -> Option<Chain<'a>> {
        let owner = self.errands.owners.get(call.handle).filter(|_| self.errands.may_be_late(call))?;
        let mut chains = owner.errands.iter().map(|&it| self.chain(self.errands.all.at(it)?, call.began));
        let mut chain = chains.next_back()??;
        chain.owner = Some(owner);
        chains.all(|other| other.is_some()).then_some(chain)
    }

    /// The same for an errand, as things stood at this time.
    pub fn chain<'a>(&'a self, last: &'a Errand, time: Time) -> Option<Chain<'a>> {
        let path: SmallVec<[_; 4]> =
            std::iter::successors(Some(last), |errand| self.parent(errand)).take(MAX_DEPTH).collect();
        let nearest = |holds: &dyn Fn(&Cancel) -> bool| {
            path.iter().position(|errand| errand.cancel.as_deref().is_some_and(holds))
        };
        let index = nearest(&|it| it.effective.is_some_and(|effective| effective < time))
            .or_else(|| nearest(&|it| it.asked < time && !it.is_refused()))?;
        let (cancelled, below) = (path[index], &path[..index]);
        let cancel = cancelled.cancel.as_deref()?;
        if last.finished.is_some_and(|finished| finished <= cancel.asked) {
            return None;
        }
        let has_passed_on = |it: &&&Errand| it.cancel.as_ref().is_some_and(|it| it.asked <= cancel.asked);
        let mut above: SmallVec<[_; 2]> =
            path[index + 1..].iter().take_while(has_passed_on).copied().collect();
        above.reverse();
        Some(Chain { cancelled, cancel, above, below: below.iter().rev().copied().collect(), owner: None })
    }

    /// Whether a cancel is known to have come for this request, or for one above it, while it was at work.
    #[inline]
    pub(in crate::model) fn is_called_off(&self, request: CallId) -> bool {
        let errand = self.errands.has_threats.then(|| self.errands.all.get(&request)).flatten();
        errand.is_some_and(|errand| errand.is_threatened() && self.chain(errand, Time::END).is_some())
    }

    /// The likeliest, at any link.
    pub fn rival_in(&self, chain: &Chain) -> Option<Rival> {
        let owners = chain.below.iter().filter_map(|errand| errand.owner.as_ref()).chain(chain.owner);
        let rivals = chain.errands().zip(owners).map(|(errand, owner)| {
            let is_idle = |&other: &_| {
                !self.is_called_off(other)
                    && errand.worker_id().is_none_or(|worker| !self.has_caused_a_call(worker, other))
            };
            owner.rival.max(owner.others.iter().any(is_idle).then_some(Rival::Later))
        });
        rivals.max()?
    }

    /// By how much the time between the cancel and a call may be off, if they were seen on different hosts.
    pub fn clock_error(&self, chain: &Chain, call: &Call) -> Duration {
        let worker = chain.cancelled.worker_id().map(|worker| worker.pid.host);
        // A task is cancelled when its worker says so, and a call when its sender does.
        let seen_on = match worker.filter(|_| chain.cancelled.task.is_some()) {
            Some(worker) => Some(worker),
            None => self.calls.get(chain.cancelled.sent).map(|it| it.host),
        };
        let error = seen_on.and_then(|host| self.clocks.error(host, call.host));
        error.unwrap_or_else(|| self.clocks.widest_error(call.host))
    }

    /// Whether what came of the cancel may have been in a gap.
    pub fn may_have_missed(&self, chain: &Chain) -> bool {
        let mut workers =
            chain.errands().take(2).filter_map(|errand| self.processes.get(errand.worker_id()?));
        workers.any(|worker| worker.had_gap_since(chain.cancel.asked))
    }

    /// Whether there is a sign that the last errand is not at work: it waits for input, it has cancelled something of
    /// its own, or its worker is a child that the cancelled agent may have ended.
    pub fn may_have_stopped(&self, chain: &Chain) -> bool {
        let worker = chain.last().worker_id().and_then(|worker| self.processes.get(worker));
        let is_child =
            worker.is_some_and(|it| it.ancestors.iter().any(|&it| Some(it) == chain.cancelled.worker_id()));
        let is_exiting = chain.cancel.effective.is_some_and(|effective| self.now < effective + SETTLING);
        let task = chain.last().task_key().and_then(|key| self.tasks.get(key));
        task.is_some_and(|task| task.state == TaskState::Interrupted)
            || (is_child && is_exiting)
            || self.errands.listed(Key::Owner(chain.last().handle)).any(|it| it.cancel.is_some())
    }

    /// An errand that says that it outlives its owner has none. Of several owners, any will do if all are cancelled.
    /// Otherwise only a hang-up tells.
    fn parent(&self, errand: &Errand) -> Option<&Errand> {
        if errand.request.has_resume_nonce || errand.request.task_status == Some(TaskState::Cancelled) {
            return None;
        }
        let owner = errand.owner.as_ref()?;
        let is_cancelled = |&it: &_| {
            self.errands.all.at(it).and_then(|it| it.cancel.as_ref()).is_some_and(|it| it.effective.is_some())
        };
        // If it has passed its cancel on to another, that other is its own.
        let has_told_none = |&it: &_| self.errands.listed(Key::Owner(it)).all(|child| child.cancel.is_none());
        let hung_up_for = errand.hung_up_for.filter(|it| owner.errands.contains(it));
        let parent = match owner.errands.len() == 1 || owner.errands.iter().all(is_cancelled) {
            true => hung_up_for.or(owner.errands.last().copied()),
            false => hung_up_for.filter(has_told_none),
        };
        self.errands.all.at(parent?)
    }
}
