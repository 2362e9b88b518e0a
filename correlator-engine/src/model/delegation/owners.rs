//! Finds the errand that a call is for: by its cause, else by its ancestry, else as the only one that it can be.

use smallvec::SmallVec;

use super::{
    candidates::{Candidate, Candidates, MAX_CANDIDATES},
    errand::{Errand, Owner, Rival, Tie},
};
use crate::{
    model::{
        joins::ROUNDING,
        state::{call::Call, process::Process},
        world::World,
    },
    table::Handle,
    wire::{CallId, Direction, Parent, Protocol, Request, Role, SpanKind},
};

/// A process that has sent this many calls with nothing to do has a job of its own. One may be part of its start.
const BACKGROUND: u8 = 2;

impl World {
    /// An operation is being sent, and its cause has been looked for.
    #[inline]
    pub(in crate::model) fn find_owner(&mut self, handle: Handle<Call>) {
        let is_eligible = |call: &&Call| call.is_operation() && call.direction == Direction::ToServer;
        let Some(call) = self.calls.get(handle).filter(is_eligible) else { return };
        let (id, is_message, is_write) =
            (call.id, call.protocol == Protocol::A2a, call.request.writes_memory());
        let sender = call.sender.and_then(|sender| self.processes.get(sender));
        let is_idle = sender.is_some_and(|sender| !sender.is_busy());
        let may_have_owner = !is_idle || self.errands.has_threats || is_message;
        let found = sender.filter(|_| may_have_owner).and_then(|sender| self.candidates_for(call, sender));
        match found.map(|(found, tie)| (requests(&found), tie, found.rival)) {
            Some((requests, tie, rival)) => {
                let errands = requests.into_iter().filter_map(|it| self.as_errand(it)).collect();
                self.set_owner(handle, id, Owner { errands, tie, rival }, is_write);
            }
            None if is_idle => {
                if let Some(sender) = call.sender.and_then(|sender| self.processes.get_mut(sender)) {
                    sender.unasked_calls = sender.unasked_calls.saturating_add(1);
                    sender.unasked_writes = sender.unasked_writes.saturating_add(is_write.into());
                }
            }
            None => {}
        }
        if is_message {
            self.enter_errand(handle);
        }
    }

    fn as_errand(&mut self, (id, served): (CallId, Option<Handle<Call>>)) -> Option<Handle<Errand>> {
        self.errands.all.handle(&id).or_else(|| self.enter_errand(served?))
    }

    fn set_owner(&mut self, call: Handle<Call>, id: CallId, owner: Owner, is_write: bool) {
        if is_write
            && owner.tie >= Tie::Alone
            && let Some(errand) = owner.errands.last().and_then(|&it| self.errands.all.at_mut(it))
        {
            errand.guessed_writes = errand.guessed_writes.saturating_add(1);
        }
        if self.errands.is_threatened(&owner) {
            self.watch(call, id);
        }
        self.errands.owners.insert(call, owner);
    }

    /// Several are worth keeping only for a message, or if a cancel concerns one of them.
    fn candidates_for<'a>(&'a self, call: &'a Call, sender: &'a Process) -> Option<(Candidates<'a>, Tie)> {
        let (mut found, tie) =
            self.by_cause(call, sender).unwrap_or_else(|| self.by_circumstance(call, sender))?;
        if found.list.len() <= MAX_CANDIDATES {
            found.list.retain(|it| !self.is_for_others_than(call, it.call));
        }
        let is_useful = match &found.list[..] {
            [] => false,
            // A plain HTTP request is never cancelled, and is no part of a task.
            [only] => only.request.role == Role::Operation,
            all => {
                all.len() <= MAX_CANDIDATES
                    && (call.protocol == Protocol::A2a || all.iter().any(|it| it.is_threatened))
            }
        };
        is_useful.then_some((found, tie))
    }

    /// The outer answer is absent unless the cause is firm and a served request.
    fn by_cause<'a>(&'a self, call: &Call, sender: &'a Process) -> Option<Option<(Candidates<'a>, Tie)>> {
        let (job, cause) = self.causes.job_of(call).zip(self.causes.of(call).filter(|it| it.is_firm))?;
        let Some(only) = self.candidate(sender, job.request.as_ref()?.0) else { return Some(None) };
        let rival = (only.is_threatened && self.may_have_successor(call, cause, job)).then_some(Rival::Later);
        Some(Some((Candidates { list: [only].into_iter().collect(), rival }, Tie::Cause)))
    }

    fn by_circumstance<'a>(&'a self, call: &'a Call, sender: &'a Process) -> Option<(Candidates<'a>, Tie)> {
        let trace = call.request.traces().next();
        let in_trace = trace.map(|trace| self.candidates_in(sender, trace)).unwrap_or_default();
        let is_anothers =
            || trace.and_then(|it| self.trace_use(sender.id, it)).is_some_and(|it| it.has_received());
        if in_trace.list.is_empty() && (is_anothers() || call.request.has_unknown_headers) {
            return None;
        }
        if let [only] = &in_trace.list[..]
            && !only.is_threatened
        {
            return Some((in_trace, Tie::Trace));
        }
        let quoted = self.request_quoted_by(call);
        let fits = |it: &Candidate| match trace {
            Some(trace) if !in_trace.list.is_empty() => it.is_in(trace),
            _ => it.allows(trace),
        };
        let by_words = quoted.and_then(|(quoted, _)| self.candidate(sender, quoted)).filter(fits);
        if let Some(only) = self.by_ancestry(&call.request, &in_trace.list).filter(|it| {
            // A context that is passed on unchanged may be one that several requests have brought.
            in_trace.rival.is_none()
                || call.request.carriers().all(|(parent, _)| !has_parent(it.request, parent))
        }) {
            return Some((Candidates { list: [only].into_iter().collect(), rival: None }, Tie::Ancestry));
        }
        if let Some(only) = by_words {
            let is_follow_up = |began| only.errand.and_then(|it| it.threatened).is_some_and(|it| it < began);
            let mut others = self.serving(sender).latest_first().take(MAX_CANDIDATES);
            let may_follow_up = others.any(|work| {
                is_follow_up(work.began) && self.candidate(sender, work.call).is_some_and(|it| fits(&it))
            });
            let rival = may_follow_up.then_some(Rival::Later);
            // Any job may quote a request that has ended.
            let is_late_quote = in_trace.list.is_empty() && quoted.is_some_and(|(_, has_ended)| has_ended);
            let tie = if is_late_quote { Tie::Guess } else { Tie::Words };
            return Some((Candidates { list: [only].into_iter().collect(), rival }, tie));
        }
        if !in_trace.list.is_empty() {
            let rival = in_trace.rival.max(quoted.map(|_| Rival::Earlier));
            return Some((Candidates { rival, ..in_trace }, Tie::Trace));
        }
        quoted.is_none().then(|| self.by_elimination(call, sender))?
    }

    fn by_elimination<'a>(&'a self, call: &Call, sender: &'a Process) -> Option<(Candidates<'a>, Tie)> {
        let is_write = call.request.writes_memory();
        let unasked = if is_write { sender.unasked_writes } else { sender.unasked_calls };
        let is_crowded = sender.load.major > 1 && !is_write && call.protocol != Protocol::A2a;
        if is_crowded || (unasked >= BACKGROUND && (is_write || !sender.is_busy())) {
            return None;
        }
        let mut found = self.candidates_anywhere(sender, call);
        let thread = call.written.map(|write| write.thread);
        let mut of_thread = found.list.iter().filter(|it| it.thread == thread);
        if let Some(&only) = of_thread.next().filter(|_| of_thread.next().is_none() && found.list.len() > 1) {
            found.list.retain(|it| it.call == only.call || (only.is_threatened && it.is_threatened));
            found.list.sort_by_key(|it| it.call == only.call);
            return Some((found, Tie::Guess));
        }
        // Of several that were cancelled, each is taken to have written once.
        if is_write {
            found.list.sort_by_key(|it| it.errand.is_none_or(|it| it.guessed_writes == 0));
        }
        let is_sure = unasked == 0 && sender.is_fully_seen(self.now);
        Some((found, if is_sure { Tie::Alone } else { Tie::Guess }))
    }

    /// The one candidate whose context the request passes on, or that a span above it was made for.
    pub(super) fn by_ancestry<'a>(
        &self,
        request: &Request,
        candidates: &[Candidate<'a>],
    ) -> Option<Candidate<'a>> {
        let only = |fits: &dyn Fn(&Candidate) -> bool| {
            let mut fitting = candidates.iter().filter(|it| fits(it));
            fitting.next().copied().filter(|_| fitting.next().is_none())
        };
        let (parent, _) = request.carriers().next()?;
        let mut spans = self.forest.get(parent).into_iter().flat_map(|span| self.forest.lineage(span));
        only(&|it| has_parent(it.request, parent)).or_else(|| {
            spans.find_map(|span| {
                let task = span.labels().task_id.as_ref().filter(|_| span.kind != SpanKind::Client);
                let is_named = |it: &Candidate| {
                    task.is_some() && it.errand.and_then(|it| Some(&it.task.as_ref()?.1)) == task
                };
                let is_served = |it: &Candidate| {
                    it.began <= span.start + ROUNDING
                        && span.parent().is_some_and(|own| has_parent(it.request, own))
                };
                only(&is_named).or_else(|| only(&is_served))
            })
        })
    }
}

fn requests(found: &Candidates) -> SmallVec<[(CallId, Option<Handle<Call>>); 2]> {
    found.list.iter().map(|it| (it.call, it.served)).collect()
}

fn has_parent(request: &Request, parent: Parent) -> bool {
    request.carriers().any(|(own, _)| own == parent)
}
