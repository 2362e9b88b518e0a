//! Whose a prompt is that returns no result of an earlier one.
//!
//! A request's text in it shows its cause only while that request is at work. Later, anyone may quote it from a history
//! or a store: the user's next turn, an operator, or a background job.

use std::time::Duration;

use super::{
    handovers::{MAX_AFTERTHOUGHTS, PAUSE},
    job::{Basis, Candidates, Job, JobKey, Talk},
};
use crate::{
    model::{
        state::{call::Call, process::ProcessId},
        world::World,
    },
    table::{Handle, only},
    wire::{Bringers, Origin, Prompt},
};

/// For this long after its reply, a request may still prompt: say, to write a title or a memory.
const AFTERMATH: Duration = Duration::from_secs(60);
/// A guardrail is prompted this close to the agent that it runs beside.
const AT_ONCE: Duration = Duration::from_millis(100);
const MAX_TWINS: usize = 16;
const MAX_RIVALS: usize = 64;

impl World {
    /// `by_text` have brought texts that are in the prompt. Also returns whether the link is firm.
    pub(super) fn begin_conversation(
        &mut self,
        process: ProcessId,
        origin: Origin,
        prompt: &Prompt,
        by_text: Candidates,
    ) -> (Candidates, bool) {
        let at_work = self.still_at_work(&by_text);
        let by_ask = self.behind_open_asks(process, &prompt.matches.written);
        let job = |candidates: &Candidates| self.causes.only_job(candidates);
        if !at_work.is_empty() {
            // A request's first prompt is its own. A later one may be another's, with words that this one also had.
            let mut jobs = at_work.jobs.iter().filter_map(|&job| self.causes.jobs.at(job));
            let has_fresh_twin = at_work.jobs.len() > 1 && jobs.any(|job| job.counted.is_none());
            let mut candidates = at_work.with(&by_ask);
            if has_fresh_twin {
                candidates.add(&at_work);
            }
            if job(&candidates).is_some_and(|job| job.has_conversation) {
                candidates = candidates.with(&self.behind_earlier_words(process, prompt));
            }
            self.count_conversation(prompt, &candidates, !by_ask.is_empty());
            self.note_conversation(&candidates, &by_text);
            return (candidates, true);
        }
        if !by_ask.is_empty() {
            // A script's next question may just happen to hold those words.
            let is_firm = job(&by_ask).is_none_or(Job::is_served);
            return (by_ask, is_firm);
        }
        let is_unclaimed = job(&by_text).is_some_and(|job| !job.has_conversation);
        if let Some(likely) =
            self.likely_job(process, prompt, is_unclaimed).map(|job| Candidates::of(job.handle))
        {
            self.note_conversation(&likely, &Candidates::default());
            return (likely, false);
        }
        let handle = self.causes.enter_unserved(process, JobKey::Conversation(origin), self.now);
        self.causes.jobs.at_mut(handle).into_iter().for_each(|job| job.quoted = by_text.only());
        (Candidates::of(handle), true)
    }

    /// Each request explains one conversation with its text. If all have had theirs, this one may be another's.
    fn count_conversation(&mut self, prompt: &Prompt, candidates: &Candidates, is_asked_for: bool) {
        let jobs = || candidates.jobs.iter().filter_map(|&job| self.causes.jobs.at(job));
        if let Some(free) = jobs().find(|job| job.counted.is_none() || job.may_retry).map(|job| job.handle) {
            return self.causes.jobs.at_mut(free).into_iter().for_each(|job| job.counted = Some(self.now));
        }
        let talk_of = |job: &Job| {
            let is_stage = is_asked_for
                || job.concluded.is_some()
                || job.counted.is_some_and(|first| self.now < first + AT_ONCE);
            let is_elsewhere =
                self.carrying(job.process, prompt).is_some_and(|other| other.handle != job.handle);
            (job.handle, if is_stage && !is_elsewhere { Talk::Staged } else { Talk::Overlapping })
        };
        for (job, talk) in jobs().map(talk_of).collect::<Vec<_>>() {
            self.causes.jobs.at_mut(job).into_iter().for_each(|job| job.talk = job.talk.max(talk));
        }
    }

    /// Whether a job's text is enough to hold it to a call that its model asked for. A job that checks on requests may
    /// quote one at any time, and an operator's request as well, though hardly just between two of its stages.
    pub(super) fn is_sure_of(&self, call: &Call, job: &Job) -> bool {
        let owner = || self.causes.owner_of(job.process, call.request.traces().next()?);
        job.talk == Talk::Single || (job.talk == Talk::Staged && owner().is_some_and(Job::is_served))
    }

    /// By evidence that chance can explain. `is_unclaimed` says that the prompt may be the work of an answered request.
    fn likely_job(&self, process: ProcessId, prompt: &Prompt, is_unclaimed: bool) -> Option<&Job> {
        let job = |candidates: Candidates| self.causes.only_job(&candidates);
        let by_brief_text = || {
            let mut candidates = self.still_at_work(&self.behind(process, &prompt.brief, true));
            if candidates.jobs.len() > 1 {
                candidates
                    .jobs
                    .retain(|&mut job| self.causes.jobs.at(job).is_some_and(|it| !it.has_conversation));
            }
            job(candidates)
        };
        let by_values = || {
            job(self.behind_values(process, &prompt.matches.values))
                .filter(|job| job.is_served() && job.ended.is_none())
        };
        // A stale context would put the prompts of the requests that still lack one into one that has had its own.
        let is_lacking = |job: &Job| !job.has_conversation && !job.is_fetch();
        let has_no_rival = |job: &&Job| {
            !is_unclaimed
                && (!job.has_conversation
                    || !self.causes.running_in(process).take(MAX_RIVALS).any(is_lacking))
        };
        by_brief_text()
            .or_else(|| job(self.behind_earlier_words(process, prompt)))
            .or_else(by_values)
            .or_else(|| self.carrying(process, prompt).filter(has_no_rival))
    }

    /// The one request being served in whose trace a prompt is.
    fn carrying(&self, process: ProcessId, prompt: &Prompt) -> Option<&Job> {
        let serving = self.serving(self.processes.get(process)?);
        let work = only(serving.within(prompt.parent?.trace))?;
        self.causes.jobs.get(&(process, JobKey::Request(work.call)))
    }

    /// Those that are being served, or whose reply has promised work that the model has not finished.
    pub(super) fn still_at_work(&self, candidates: &Candidates) -> Candidates {
        let is_at_work = |job: &&Job| {
            job.ended.is_none() || (job.is_unfinished && job.concluded.is_none_or(|it| self.now < it + PAUSE))
        };
        // One request may store a message, and the next in its trace ask for the answer.
        let sequel = |job: &Job| {
            let (_, parent) =
                job.trace.filter(|&(basis, _)| basis == Basis::Request && !job.has_conversation)?;
            self.causes.owner_of(job.process, parent.trace).filter(|next| job.ended <= Some(next.began))
        };
        let mut at_work = Candidates { is_partial: candidates.is_partial, ..Candidates::default() };
        for job in candidates.jobs.iter().filter_map(|&job| self.causes.jobs.at(job)) {
            if let Some(job) = Some(job).filter(is_at_work).or_else(|| sequel(job).filter(is_at_work)) {
                at_work.add(&Candidates::of(job.handle));
            }
        }
        at_work
    }

    /// The requests being served whose model wrote the prompt's text, or whose prompt had the user turn before it.
    fn behind_earlier_words(&self, process: ProcessId, prompt: &Prompt) -> Candidates {
        let is_answered =
            |origin: &Origin| self.causes.sources.get(origin).is_some_and(|it| it.heard.is_some());
        let origins = prompt.matches.written.origins.iter().chain(&prompt.follows.origins).copied();
        let bringers = Bringers { origins: origins.filter(is_answered).collect(), is_partial: false };
        let mut candidates = self.behind(process, &bringers, true);
        let is_being_served = |job: &Job| job.is_served() && job.ended.is_none();
        candidates.jobs.retain(|&mut job| self.causes.jobs.at(job).is_some_and(is_being_served));
        candidates
    }

    fn note_conversation(&mut self, candidates: &Candidates, by_text: &Candidates) {
        let jobs = &mut self.causes.jobs;
        let is_recent = |job: &Job| job.ended.is_some_and(|ended| self.now < ended + AFTERMATH);
        let earlier = by_text.jobs.iter().rev().copied().filter(|job| !candidates.jobs.contains(job));
        let twins: Vec<_> =
            earlier.filter(|&it| jobs.at(it).is_some_and(is_recent)).take(MAX_TWINS).collect();
        for &handle in &candidates.jobs {
            let Some(job) = jobs.at_mut(handle) else { continue };
            job.has_conversation |= candidates.only().is_some();
            if job.twins.is_empty() {
                job.twins = twins[..].into();
            }
        }
    }

    /// A conversation that quotes a request is that request's after all if its call is in that one's trace. So it is if
    /// nothing else came of the request, and the call's trace is of one that had ended before there was anything to quote.
    pub(super) fn quoted_cause(&self, call: &Call, candidates: &Candidates) -> Option<Handle<Job>> {
        let job = self.causes.jobs.at(self.causes.only_job(candidates)?.quoted?)?;
        let owner = self.causes.owner_of(job.process, call.request.traces().next()?);
        let is_stuck = owner.and_then(|owner| owner.ended).is_some_and(|ended| ended < job.began);
        (self.is_in_trace_of(call, job) || (is_stuck && !job.has_conversation)).then_some(job.handle)
    }

    /// A call in the trace of an earlier request with the same text may be that one's, but not time after time.
    pub(super) fn note_afterthought(&mut self, call: Handle<Call>, candidates: &Candidates) -> Option<()> {
        let job = self.causes.jobs.at(*candidates.jobs.last()?).filter(|job| !job.twins.is_empty())?;
        let owner = self.causes.owner_of(job.process, self.calls.get(call)?.request.traces().next()?)?;
        let (job, twin) = (job.handle, job.twins.contains(&owner.handle).then_some(owner.handle)?);
        let others = &mut self.causes.jobs.at_mut(twin)?.afterthoughts;
        if others.len() < MAX_AFTERTHOUGHTS && !others.contains(&job) {
            others.push(job);
        }
        Some(())
    }
}
