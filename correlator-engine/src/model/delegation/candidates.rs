//! The requests that a process may be working for when it sends a call.

use std::{rc::Rc, time::Duration};

use smallvec::SmallVec;

use super::errand::{Errand, Key, Rival};
use crate::{
    model::{
        state::{
            call::Call,
            process::{Process, ProcessId},
            serving::Work,
        },
        world::World,
    },
    table::Handle,
    wire::{CallId, Request, Time, TraceId},
};

/// With more than this, all that is known is that there are many.
pub const MAX_CANDIDATES: usize = 16;
/// For this long after a request, a call that nothing else explains may be for it.
const AFTERMATH: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub call: CallId,
    /// Present while it is being served, when it need not be an errand yet.
    pub served: Option<Handle<Call>>,
    pub errand: Option<&'a Errand>,
    pub request: &'a Rc<Request>,
    pub began: Time,
    pub thread: Option<u32>,
    pub is_threatened: bool,
}

#[derive(Default)]
pub struct Candidates<'a> {
    /// The likeliest last, which is the latest unless more is known.
    pub list: SmallVec<[Candidate<'a>; 2]>,
    /// See [`Owner::others`](super::errand::Owner::others).
    pub others: SmallVec<[CallId; 2]>,
    /// Of the work that is not in the list.
    pub rival: Option<Rival>,
}

impl<'a> Candidate<'a> {
    pub fn of(errand: &'a Errand) -> Self {
        let Errand { call, ref request, began, thread, .. } = *errand;
        let is_threatened = errand.is_threatened();
        Self { call, served: None, errand: Some(errand), request, began, thread, is_threatened }
    }

    /// Whether it can be what a call with this trace is for, if it is not in that.
    pub fn allows(&self, trace: Option<TraceId>) -> bool {
        trace.is_none() || self.request.traces().next().is_none()
    }

    pub fn was_threatened_by(&self, time: Time) -> bool {
        self.errand.and_then(|errand| errand.threatened).is_some_and(|threatened| threatened < time)
    }

    /// Whether the two are one request, or turns of one task.
    fn is_same_work(&self, other: &Self) -> bool {
        let task = |it: &Self| it.errand?.task_key();
        self.call == other.call || (task(self).is_some() && task(self) == task(other))
    }

    pub fn finished(&self) -> Option<Time> {
        self.errand?.finished.filter(|_| !self.is_threatened)
    }
}

impl<'a> Candidates<'a> {
    pub fn only(candidate: Candidate<'a>, rival: Option<Rival>) -> Self {
        Self { list: [candidate].into_iter().collect(), rival, others: SmallVec::new() }
    }

    pub fn prefer(&mut self, is_likelier: impl FnMut(&Candidate<'a>) -> bool) {
        self.list.sort_by_key(is_likelier);
    }

    /// Of the turns of a task, only the latest counts.
    fn of(all: impl Iterator<Item = Candidate<'a>>) -> Self {
        let mut list: SmallVec<[Candidate; 2]> = SmallVec::new();
        for new in all {
            match list.iter_mut().find(|it| it.is_same_work(&new)) {
                Some(known) if known.call < new.call => *known = new,
                Some(_) => {}
                None => list.push(new),
            }
        }
        list.sort_by_key(|it| it.call);
        Self { list, ..Self::default() }
    }

    fn first_threatened(&self) -> Option<&Candidate<'a>> {
        self.list.iter().find(|it| it.is_threatened)
    }
}

impl World {
    /// The request with this number, if the process is serving it or it is an errand.
    pub(super) fn candidate<'a>(&'a self, process: &'a Process, call: CallId) -> Option<Candidate<'a>> {
        match self.serving(process).get(call) {
            Some(work) => Some(self.served(work)),
            None => self.errands.all.get(&call).map(Candidate::of),
        }
    }

    /// Those of the sender in a trace or, if it has none, those of its nearest ancestor that has.
    pub(super) fn candidates_in<'a>(&'a self, sender: &'a Process, trace: TraceId) -> Candidates<'a> {
        let has_served = |id| self.trace_use(id, trace).is_some_and(|used| used.served != 0);
        let mut is_passed_over = false;
        for id in sender.lineage() {
            let mut found = self.own_candidates_in(id, trace);
            if !found.list.is_empty() {
                found.rival = found.rival.max(is_passed_over.then_some(Rival::Earlier));
                return found;
            }
            is_passed_over |= has_served(id);
        }
        Candidates::default()
    }

    fn own_candidates_in(&self, worker: ProcessId, trace: TraceId) -> Candidates<'_> {
        let works = self.processes.get(worker).into_iter().flat_map(|it| self.serving(it).within(trace));
        let errands = self.errands.listed(Key::Trace(worker, trace)).take(MAX_CANDIDATES).map(Candidate::of);
        let all: SmallVec<[_; 2]> =
            works.take(MAX_CANDIDATES + 1).map(|work| self.served(work)).chain(errands).collect();
        let mut found = Candidates::of(all.iter().copied());
        // A task that has finished is as likely as a cancelled one that it replaced or outran.
        let since = found.first_threatened().map(|it| it.began);
        found.list.retain(|it| it.finished().is_none_or(|finished| since.is_some_and(|it| it < finished)));

        let Some(latest) = found.list.last().filter(|_| since.is_some()) else { return found };
        // The worker has counted the requests in the trace, so any beyond these have come and gone.
        let is_listed = |it: &&Candidate| found.list.iter().any(|own| own.is_same_work(it));
        let mut listed: SmallVec<[_; 2]> = all.iter().filter(is_listed).map(|it| it.call).collect();
        listed.sort();
        listed.dedup();
        let may_lack_some = self.processes.get(worker).is_some_and(|it| {
            it.had_recent_gap(self.now) || (latest.request.task_id.is_some() && !it.is_fully_seen(self.now))
        });
        // Where the worker began the trace, the orchestrator runs in its process.
        found.rival = match self.trace_use(worker, trace) {
            Some(used) if latest.call < used.last_served => Some(Rival::Later),
            Some(used) if used.served as usize <= listed.len() && !used.is_origin => {
                may_lack_some.then_some(Rival::Unseen)
            }
            _ => Some(Rival::Earlier),
        };
        found
    }

    /// All that the sender is serving or has lately had called off, for a call whose trace says nothing.
    pub(super) fn candidates_anywhere<'a>(&'a self, sender: &'a Process, call: &Call) -> Candidates<'a> {
        let trace = call.request.traces().next();
        let is_recent = |time: Time| self.now < time + AFTERMATH;
        let works =
            self.serving(sender).latest_first().take(MAX_CANDIDATES + 1).map(|work| self.served(work));
        let errands = self.errands.listed(Key::Threatened(sender.id)).take(MAX_CANDIDATES).map(Candidate::of);
        // A task that was called off seems to be served for long if nobody asks about it.
        let is_stale = |it: &Candidate| match it.errand {
            Some(errand) if self.is_called_off(it.call) => errand.threatened.is_some_and(|it| !is_recent(it)),
            errand => errand.is_some_and(|errand| errand.finished.is_some()),
        };
        let mut found = Candidates::of(works.chain(errands).filter(|it| it.allows(trace) && !is_stale(it)));
        // A request that has finished is as likely as those that were begun before that, and cancelled.
        let finished =
            sender.load.last_finished.filter(|&(ended, call)| is_recent(ended) && !self.is_called_off(call));
        let is_outlasted =
            |it: &Candidate| it.is_threatened && finished.is_some_and(|(ended, _)| it.began < ended);
        found.list.retain(|it| !is_outlasted(it) || self.serving(sender).get(it.call).is_some());
        found.rival = found.list.iter().all(is_outlasted).then_some(Rival::Later);
        found
    }

    /// The other requests that may be about the same thing as this one: those in its trace or, like it, in none.
    pub(super) fn company_of(&self, own: &Candidate, sender: &Process) -> SmallVec<[CallId; 2]> {
        let others = match own.request.traces().next() {
            Some(trace) => self.own_candidates_in(sender.id, trace).list,
            None => {
                let works =
                    self.serving(sender).latest_first().take(MAX_CANDIDATES).map(|work| self.served(work));
                let finished = sender.load.last_finished.filter(|&(ended, _)| own.began < ended);
                let finished = finished.and_then(|(_, call)| self.candidate(sender, call));
                works.chain(finished).filter(|it| it.request.traces().next().is_none()).collect()
            }
        };
        others.iter().filter(|it| it.call != own.call).map(|it| it.call).collect()
    }

    fn served<'a>(&'a self, work: &'a Work) -> Candidate<'a> {
        let Work { call, ref request, began, thread, served, .. } = *work;
        match self.errands.all.get(&call) {
            Some(errand) => Candidate { served, ..Candidate::of(errand) },
            None => {
                let is_threatened =
                    served.and_then(|it| self.calls.get(it)).is_some_and(|it| self.errands.may_be_late(it));
                Candidate { call, served, errand: None, request, began, thread, is_threatened }
            }
        }
    }
}
