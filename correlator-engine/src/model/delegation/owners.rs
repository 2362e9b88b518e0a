//! Finds the errand that a call is for: by its cause, else by its ancestry, else as the only one that it can be.

use smallvec::SmallVec;

use super::{
    candidates::{Candidate, Candidates, MAX_CANDIDATES},
    errand::{Errand, Key, Owner, Rival, Tie},
};
use crate::{
    model::{
        joins::ROUNDING,
        state::{call::Call, process::Process},
        world::World,
    },
    table::{Handle, only},
    wire::{CallId, Direction, Parent, Protocol, Request, Role, SpanKind},
};

/// A process that has sent this many calls with nothing to do has a job of its own. One may be part of its start.
const BACKGROUND: u8 = 2;
/// How many cancels in a row make a pattern.
const PATTERN: usize = 3;

type Found<'a> = (Candidates<'a>, Tie);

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
        let may_have_owner =
            !is_idle || self.errands.has_threats || is_message || (is_write && self.errands.is_joined);
        let found = sender.filter(|_| may_have_owner).and_then(|sender| self.candidates_for(call, sender));
        match found.map(|(found, tie)| (requests(&found), tie, found.rival, found.others.into_vec())) {
            Some((requests, tie, rival, others)) => {
                let errands = requests.into_iter().filter_map(|it| self.as_errand(it)).collect();
                self.set_owner(handle, id, Owner { errands, tie, rival, others: others.into() }, is_write);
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
        if let Some(&likeliest) = owner.errands.last().filter(|_| is_write && owner.tie >= Tie::Alone) {
            self.note_guessed_write(likeliest);
        }
        if self.errands.threat_to(&owner).is_some() {
            self.watch(call, id, &owner);
        }
        self.errands.owners.insert(call, owner);
    }

    /// One write after a cancel may be a timer's. One after each of several is not.
    fn note_guessed_write(&mut self, handle: Handle<Errand>) -> Option<()> {
        let errand = self.errands.all.at_mut(handle)?;
        errand.guessed_writes = errand.guessed_writes.saturating_add(1);
        let worker = errand.worker_id().filter(|_| errand.is_threatened())?;
        let latest = self.errands.listed(Key::Threatened(worker)).take(MAX_CANDIDATES);
        let run: SmallVec<[_; 4]> =
            latest.take_while(|it| it.guessed_writes == 1).map(|it| it.handle).collect();
        for &handle in run.iter().filter(|_| run.len() >= PATTERN) {
            self.errands.all.at_mut(handle)?.is_in_pattern = true;
            self.errands.news.push(handle);
        }
        Some(())
    }

    /// Several are worth keeping only for a message, or if a cancel concerns one of them.
    fn candidates_for<'a>(&'a self, call: &'a Call, sender: &'a Process) -> Option<Found<'a>> {
        let firm = self.causes.job_of(call).zip(self.causes.of(call).filter(|cause| cause.is_firm));
        let (mut found, tie) = match firm.and_then(|(job, cause)| Some((job.request.as_ref()?.0, job, cause)))
        {
            Some((request, job, cause)) => {
                let only = self.candidate(sender, request)?;
                let has_rival = only.is_threatened && self.may_have_successor(call, cause, job);
                (Candidates::only(only, has_rival.then_some(Rival::Later)), Tie::Cause)
            }
            None => self.by_circumstance(call, sender)?,
        };
        if found.list.len() > MAX_CANDIDATES {
            return None;
        }
        found.list.retain(|it| !self.is_for_others_than(call, it.call));
        let is_useful = match &found.list[..] {
            [] => false,
            // A plain HTTP request is never cancelled, and is no part of a task.
            [only] => only.request.role == Role::Operation,
            all => call.protocol == Protocol::A2a || all.iter().any(|it| it.is_threatened),
        };
        is_useful.then_some((found, tie))
    }

    fn by_circumstance<'a>(&'a self, call: &'a Call, sender: &'a Process) -> Option<Found<'a>> {
        let trace = call.request.traces().next();
        let in_trace = trace.map(|trace| self.candidates_in(sender, trace)).unwrap_or_default();
        match &in_trace.list[..] {
            [] => self.outside_traces(call, sender),
            [only] if !only.is_threatened => Some((in_trace, Tie::Trace)),
            _ => Some(self.within_trace(call, in_trace)),
        }
    }

    fn within_trace<'a>(&'a self, call: &Call, found: Candidates<'a>) -> Found<'a> {
        if let Some(only) = self.by_ancestry(&call.request, &found.list, found.rival.is_some()) {
            return (Candidates::only(only, None), Tie::Ancestry);
        }
        let [quoted] = self.requests_quoted_by(call).0[..] else { return (found, Tie::Trace) };
        match found.list.iter().find(|it| it.call == quoted) {
            // "Try again" has none of the words that its work will have.
            Some(only) if found.list.iter().any(|it| only.was_threatened_by(it.began)) => (found, Tie::Trace),
            Some(&only) => {
                let others = found.list.iter().filter(|it| it.call != only.call);
                (
                    Candidates { others: others.map(|it| it.call).collect(), ..Candidates::only(only, None) },
                    Tie::Words,
                )
            }
            None => (Candidates { rival: found.rival.max(Some(Rival::Earlier)), ..found }, Tie::Trace),
        }
    }

    /// For a call with no context, or in a trace that its sender was not given.
    fn outside_traces<'a>(&'a self, call: &Call, sender: &'a Process) -> Option<Found<'a>> {
        let trace = call.request.traces().next();
        let is_anothers =
            trace.and_then(|it| self.trace_use(sender.id, it)).is_some_and(|it| it.has_received());
        if is_anothers || call.request.has_unknown_headers {
            return None;
        }
        let (quoted, had_ended) = self.requests_quoted_by(call);
        let each = quoted.iter().map(|&it| self.candidate(sender, it).filter(|it| it.allows(trace)));
        let mut list: SmallVec<[_; 2]> = each.collect::<Option<_>>().unwrap_or_default();
        // Words that many requests have brought say little.
        if quoted.len() != 1 && (list.is_empty() || list.iter().any(|it| !it.is_threatened)) {
            return self.by_elimination(call, sender);
        }
        list.sort_by_key(|it| it.call);
        let latest = list.last()?;
        let others = if latest.is_threatened { self.company_of(latest, sender) } else { SmallVec::new() };
        // Any job may quote a request that has ended.
        let tie = if had_ended { Tie::Guess } else { Tie::Words };
        Some((Candidates { list, others, rival: None }, tie))
    }

    fn by_elimination<'a>(&'a self, call: &Call, sender: &'a Process) -> Option<Found<'a>> {
        let is_write = call.request.writes_memory();
        let unasked = if is_write { sender.unasked_writes } else { sender.unasked_calls };
        let most = if is_write || call.protocol == Protocol::A2a { MAX_CANDIDATES } else { 1 };
        let is_crowded = sender.load.major as usize > most;
        // After a gap, it may be serving anything.
        if is_crowded
            || sender.had_recent_gap(self.now)
            || (unasked >= BACKGROUND && (is_write || !sender.is_busy()))
        {
            return None;
        }
        let mut found = self.candidates_anywhere(sender, call);
        let thread = call.written.map(|write| write.thread);
        if found.list.len() > 1
            && found.list.iter().any(|it| !it.is_threatened)
            && let Some(&reader) = only(found.list.iter().filter(|it| it.thread == thread))
        {
            return Some((Candidates::only(reader, None), Tie::Guess));
        }
        // Of several that were cancelled, each is taken to write once.
        if is_write {
            found.prefer(|it| it.errand.is_none_or(|it| it.guessed_writes == 0));
        }
        found.prefer(|it| it.thread == thread);
        let is_sure = unasked == 0 && sender.is_fully_seen(self.now);
        Some((found, if is_sure { Tie::Alone } else { Tie::Guess }))
    }

    /// The one candidate whose context the request passes on, or that a span above it was made for. A rival may have
    /// brought the same context, so then only a span tells that began before the cancel.
    pub(super) fn by_ancestry<'a>(
        &self,
        request: &Request,
        candidates: &[Candidate<'a>],
        has_rival: bool,
    ) -> Option<Candidate<'a>> {
        let only = |fits: &dyn Fn(&Candidate) -> bool| only(candidates.iter().copied().filter(|it| fits(it)));
        let (parent, _) = request.carriers().next()?;
        let mut spans = self.forest.get(parent).into_iter().flat_map(|span| self.forest.lineage(span));
        only(&|it| !has_rival && has_parent(it.request, parent)).or_else(|| {
            spans.find_map(|span| {
                let task = span.labels().task_id.as_ref().filter(|_| span.kind != SpanKind::Client);
                let is_named = |it: &Candidate| {
                    task.is_some() && it.errand.and_then(|it| Some(&it.task.as_ref()?.1)) == task
                };
                let is_served = |it: &Candidate| {
                    let cancel = it.errand.and_then(|errand| errand.cancel.as_ref());
                    let is_too_late = has_rival && cancel.is_some_and(|it| it.asked < span.start);
                    it.began <= span.start + ROUNDING
                        && !is_too_late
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
    request.offers().any(|(own, _)| own == parent)
}
