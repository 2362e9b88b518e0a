//! Finds the cause of a call as it is sent.

use std::time::Duration;

use smallvec::SmallVec;

use super::{
    asks::{AskKey, OpenAsk, is_name_for},
    job::{Candidates, Job, JobKey, MAX_CANDIDATES},
    state::Cause,
};
use crate::{
    model::{
        state::{
            call::Call,
            process::{Process, ProcessId},
        },
        world::World,
    },
    record::Link,
    table::{Handle, only, push_recent},
    wire::{CallId, Clues, Digest, Time, TraceId},
};

/// How many of its calls a job remembers.
const MAX_CALLS: usize = 64;
/// With more requests in flight than this, a thread for each is unlikely.
const MAX_THREADS: u32 = 256;
/// An ask that has waited this long gives way to a fresh one like it.
const STALE_ASK: Duration = Duration::from_secs(30);

/// The asks that a call fits.
#[derive(Default)]
pub(super) struct Fit {
    candidates: Candidates,
    is_firm: bool,
    /// The one that it uses up, with when its model was prompted and when it came.
    chosen: Option<(Handle<OpenAsk>, [Time; 2])>,
    /// The call that this ask has explained before.
    repeats: Option<Handle<Call>>,
    others: SmallVec<[Handle<OpenAsk>; 1]>,
}

impl World {
    #[inline]
    pub(in crate::model) fn find_cause(&mut self, handle: Handle<Call>) {
        let Some(call) = self.calls.get(handle) else { return };
        let Some(sender) = call.sender.and_then(|sender| self.processes.get(sender)) else { return };
        for credential in call.clues.iter().flat_map(|clues| &clues.credentials) {
            self.causes.callers.note_sent(sender.id, credential, handle, sender.was_seen_from_start());
        }
        // A request in whose trace a credential goes out has had work done, whatever the call holds.
        if let Some(trace) =
            call.request.traces().next().filter(|_| call.has_credentials() && call.carries_work())
            && let Some(job) = self.causes.owner_of(sender.id, trace).filter(|job| job.ended.is_none())
        {
            self.causes.note_work_for(job.handle);
        }
        if call.is_leg() {
            self.note_leg(handle);
        } else if !call.is_operation() {
            return;
        } else if call.clues.is_some() || sender.is_busy() {
            self.find_cause_of_operation(handle);
        }
        self.note_stray(handle);
    }

    fn find_cause_of_operation(&mut self, handle: Handle<Call>) {
        let Some((call, sender)) = self.calls.get(handle).and_then(|it| Some((it, self.sender(it)?))) else {
            return;
        };
        let circumstance = self.circumstance(call, sender);
        let found = self.by_content(call, sender);
        self.calls.get_mut(handle).into_iter().for_each(|call| call.circumstance = circumstance);
        if found.as_ref().is_none_or(|(_, fit)| fit.chosen.is_none()) {
            self.doubt_earlier_call(handle);
        }
        if let Some((mut cause, fit)) = found {
            if let Some(earlier) = fit.repeats.filter(|_| self.has_company(&cause)) {
                cause.may_be_cached = true;
                self.causes.change(earlier, |cause| cause.may_be_cached = true);
            }
            self.use_ask(handle, &fit);
            self.note_afterthought(handle, &cause.candidates);
            self.set_cause(handle, cause);
        }
    }

    pub(super) fn set_cause(&mut self, handle: Handle<Call>, mut cause: Cause) {
        let Some((call, process)) = self.calls.get(handle).and_then(|call| Some((call, call.sender?))) else {
            return;
        };
        let causes = &mut self.causes;
        cause.is_firm |= causes.patterns.get(&(process, call.server)).is_some_and(|it| it.is_established);
        if let Some(job) = cause.candidates.only().and_then(|job| causes.jobs.touch_at(job)) {
            // Something in this process quotes requests to that server, so it may quote those being served too.
            if job.quoted.is_some() && job.calls.is_empty() {
                causes.patterns.touch_or_default((process, call.server)).right += 1;
            }
            push_recent(&mut job.calls, MAX_CALLS, handle);
        }
        if cause.link == Link::Model || cause.candidates.only().is_some() {
            cause.candidates.jobs.iter().for_each(|&job| causes.note_work_for(job));
        }
        if let Some(trace) = call.request.traces().next() {
            causes.note_use(process, trace, &cause);
        }
        causes.of_call.insert(handle, cause.into());
    }

    /// Whether content shows that the call is for one of some requests, and not for this one.
    pub(in crate::model) fn is_for_others_than(&self, call: &Call, request: CallId) -> bool {
        let is_another = |job: &Job| job.request.as_ref().is_some_and(|(own, _)| *own != request);
        self.causes.of(call).filter(|cause| cause.is_firm && !cause.candidates.is_partial).is_some_and(
            |cause| cause.candidates.jobs.iter().all(|&job| self.causes.jobs.at(job).is_some_and(is_another)),
        )
    }

    /// The requests whose words the call or its prompt has, and whether they had ended when the prompt was sent.
    pub(in crate::model) fn requests_quoted_by(&self, call: &Call) -> (SmallVec<[CallId; 2]>, bool) {
        let quoted = self.causes.job_of(call).and_then(|job| job.quoted);
        let candidates =
            quoted.map(Candidates::of).or_else(|| Some(self.causes.of(call)?.candidates.clone()));
        let jobs = candidates.filter(|it| !it.is_partial).map(|it| it.jobs).unwrap_or_default();
        let requests = jobs.into_iter().map(|job| Some(self.causes.jobs.at(job)?.request.as_ref()?.0));
        (requests.collect::<Option<_>>().unwrap_or_default(), quoted.is_some())
    }

    pub(in crate::model) fn has_caused_a_call(&self, process: ProcessId, request: CallId) -> bool {
        self.causes.jobs.get(&(process, JobKey::Request(request))).is_some_and(|job| !job.calls.is_empty())
    }

    /// The one request that a process is best known to have served in this trace.
    pub(in crate::model) fn request_with_trace(&self, process: ProcessId, trace: TraceId) -> Option<CallId> {
        let users = self.causes.users.get(&(process, trace)).filter(|users| !users.has_several_owners)?;
        Some(self.causes.jobs.at(users.owner?.1)?.request.as_ref()?.0)
    }

    /// That the call is in the trace of the one request which is being served, or which its thread has read.
    fn circumstance(&self, call: &Call, sender: &Process) -> Option<Link> {
        if sender.load.major > MAX_THREADS || sender.had_recent_gap(self.now) {
            return None;
        }
        let (serving, trace) = (self.serving(sender), call.request.traces().next()?);
        let thread = call.written.map(|write| write.thread);
        let of_thread = serving.latest_first().filter(|work| work.thread == thread);
        let (work, link) = match serving.only() {
            Some(only) => (only, Link::Alone),
            None => (only(of_thread)?, Link::Thread),
        };
        work.request.is_continued_by(trace).then_some(link)
    }

    pub(super) fn by_content(&self, call: &Call, sender: &Process) -> Option<(Cause, Fit)> {
        let (passed_on, no_clues) = (self.passed_on(call, sender), Clues::default());
        let clues = call.clues.as_deref().unwrap_or(&no_clues);
        let by_values = || self.behind_values(sender.id, &clues.matches.values);
        let by_text = || self.behind(sender.id, &clues.matches.requested, false);
        let mut fit = self.fit(call, sender, clues);
        if fit.chosen.is_none() && call.request.message_id.is_some() {
            fit.candidates = self.behind_open_asks(sender.id, &clues.matches.written);
            fit.is_firm = by_text().agreed(&fit.candidates).is_some();
        }
        let (link, candidates, is_firm) = if !fit.candidates.is_empty() && passed_on.only().is_none() {
            let mut jobs = fit.candidates.jobs.iter().filter_map(|&job| self.causes.jobs.at(job));
            let is_firm = fit.is_firm && jobs.all(|job| self.is_sure_of(call, job));
            (Link::Model, fit.candidates.with(&passed_on), is_firm)
        } else if !passed_on.is_empty() {
            // A call of the process's own can have the same tool and arguments, unless those are distinctive.
            let is_unique = |it: &Candidates| it.only().is_some() && it.only() == passed_on.only();
            let is_firm =
                call.request.message_id.is_some() || is_unique(&by_values()) || is_unique(&by_text());
            (Link::PassedOn, passed_on.with(&fit.candidates), is_firm)
        } else {
            let by_writing = || self.behind(sender.id, &clues.matches.written, false);
            let candidates =
                Some(by_values().with(&by_text())).filter(|it| !it.is_empty()).unwrap_or_else(by_writing);
            (Link::Value, Some(candidates).filter(|it| !it.is_empty())?, false)
        };
        let candidates = self.quoted_cause(call, &candidates).map_or(candidates, Candidates::of);
        let mut cause =
            Cause { asked: fit.chosen.map(|(_, times)| times), ..Cause::new(link, candidates, is_firm) };
        cause.candidates.is_partial |= self.may_have_unseen_rival(sender, &cause.candidates);
        Some((cause, fit))
    }

    /// A rival may have been in what was not read.
    pub(super) fn may_have_unseen_rival(&self, sender: &Process, candidates: &Candidates) -> bool {
        let began = candidates.jobs.iter().filter_map(|&job| Some(self.causes.jobs.at(job)?.began)).min();
        began.is_some_and(|began| {
            sender.had_gap_since(began) || sender.last_unread_reply.is_some_and(|unread| began <= unread)
        })
    }

    fn passed_on(&self, call: &Call, sender: &Process) -> Candidates {
        let mut candidates = Candidates::default();
        for work in self.serving(sender).all_relayed_by(&call.request).take(MAX_CANDIDATES / 4 + 1) {
            let job = self.causes.jobs.handle(&(sender.id, JobKey::Request(work.call)));
            candidates.add(&job.map_or_else(Candidates::unknown, Candidates::of));
        }
        candidates.is_partial |= candidates.jobs.len() > MAX_CANDIDATES / 4;
        candidates
    }

    /// The asks for this call, and whether there are more.
    fn asks_like(&self, call: &Call, sender: &Process, clues: &Clues) -> (SmallVec<[&OpenAsk; 2]>, bool) {
        let (Some(arguments), Some(tool)) = (clues.arguments, &call.request.tool) else {
            return Default::default();
        };
        if let Some((by_id, false)) = clues.ask.map(|id| self.causes.asks.find(sender.id, AskKey::Id(id)))
            && by_id.len() == 1
        {
            return (by_id, false);
        }
        let (mut asks, has_more) = self.causes.asks.find(sender.id, AskKey::Arguments(arguments));
        asks.retain(|ask| is_name_for(&ask.tool, tool));
        (asks, has_more)
    }

    fn fit(&self, call: &Call, sender: &Process, clues: &Clues) -> Fit {
        let (mut asks, has_more) = self.asks_like(call, sender, clues);
        // One ask explains one call, and a repeat only if that failed or asked for input.
        asks.retain(|ask| {
            let is_repeated =
                |it: &Call| it.outcome.is_some() && (!it.succeeded() || call.request.resumes().is_some());
            ask.call.is_none_or(|earlier| self.calls.get(earlier).is_some_and(is_repeated))
        });
        if asks.iter().any(|ask| self.now < ask.time + STALE_ASK) {
            asks.retain(|ask| self.now < ask.time + STALE_ASK || self.has_call_in_its_trace(ask, call));
        }
        let chosen =
            asks.iter().max_by_key(|ask| (self.has_call_in_its_trace(ask, call), ask.call.is_none()));
        let Some(&chosen) = chosen else { return Fit::default() };
        let mut fit =
            Fit { is_firm: chosen.arguments != Digest::default() || clues.ask.is_some(), ..Fit::default() };
        (fit.candidates.is_partial, fit.repeats) = (has_more, chosen.call);
        for ask in asks {
            let source = self.causes.sources.get(&ask.exchange);
            fit.candidates.add(source.map_or(&Candidates::unknown(), |source| &source.candidates));
            fit.candidates.add(&ask.rivals);
            fit.is_firm &= source.is_some_and(|source| source.is_firm);
            if ask.handle == chosen.handle {
                fit.chosen = Some((ask.handle, [source.map_or(ask.time, |source| source.began), ask.time]));
            } else {
                fit.others.push(ask.handle);
            }
        }
        fit
    }

    /// Whether another request has been served since its job began.
    fn has_company(&self, cause: &Cause) -> bool {
        let job = self.causes.only_job(&cause.candidates).filter(|job| job.is_served());
        job.is_some_and(|job| {
            self.causes.running_in(job.process).any(|other| other.handle != job.handle)
                || self.processes.get(job.process).is_some_and(|it| job.began < it.load.last_begun)
        })
    }

    fn has_call_in_its_trace(&self, ask: &OpenAsk, call: &Call) -> bool {
        let job = self.causes.sources.get(&ask.exchange).and_then(|it| self.causes.only_job(&it.candidates));
        job.is_some_and(|job| self.is_in_trace_of(call, job))
    }

    pub(super) fn is_in_trace_of(&self, call: &Call, job: &Job) -> bool {
        call.request.traces().next().is_some_and(|trace| {
            self.causes.trace_of(job).is_some_and(|own| trace.continues(own.trace))
                || job.request.iter().any(|(_, request)| request.is_continued_by(trace))
        })
    }

    /// If the call fitted several jobs' asks, it may have been any of theirs, and so may the next call.
    fn use_ask(&mut self, call: Handle<Call>, fit: &Fit) {
        let Some((chosen, [_, asked])) = fit.chosen else { return };
        for &handle in fit.others.iter().chain([&chosen]) {
            let Some(ask) = self.causes.asks.get_mut(handle) else { continue };
            ask.call = if handle == chosen { Some(call) } else { ask.call };
            if fit.candidates.only().is_none() {
                ask.rivals = fit.candidates.clone();
            }
        }
        fit.candidates.jobs.iter().for_each(|&job| self.note_wait(job, asked, true));
    }

    /// A second call fits an ask that is used up. One of the two came from a cache or from code, and unless the first
    /// was in the trace of that ask's job, it may be that one.
    fn doubt_earlier_call(&mut self, handle: Handle<Call>) {
        let Some(call) = self.calls.get(handle) else { return };
        let Some((sender, clues)) = self.sender(call).zip(call.clues.as_deref()) else { return };
        let is_doubtful = |earlier: &&Call| {
            self.causes.job_of(earlier).is_some_and(|job| !self.is_in_trace_of(earlier, job))
        };
        let asks = self.asks_like(call, sender, clues).0;
        let earlier = asks.into_iter().filter_map(|ask| self.calls.get(ask.call?)).filter(is_doubtful);
        let earlier: SmallVec<[_; 1]> = earlier.map(|earlier| earlier.handle).collect();
        for earlier in earlier {
            self.causes.change(earlier, |cause| cause.candidates.is_partial = true);
        }
    }
}
