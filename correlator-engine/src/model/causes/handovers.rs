//! The ways in which a job's call can rightly be another request's: by an approval, a shared result or a cache.

use std::time::Duration;

use smallvec::SmallVec;

use super::{
    job::{Basis, Job},
    state::Cause,
};
use crate::{
    model::{state::call::Call, world::World},
    record::Link,
    table::Handle,
    wire::Time,
};

/// A program takes its next step sooner. After this long, a person may have been asked.
pub(super) const PAUSE: Duration = Duration::from_secs(1);
const MAX_HEIRS: usize = 64;
const MAX_WAITS: usize = 16;
/// What a job does after its reply, such as to write a title or a memory, takes fewer conversations.
pub(super) const MAX_AFTERTHOUGHTS: usize = 3;

impl World {
    /// An ask of this job has waited since then, and now has its call or, if it has none, its result. Whatever came
    /// meanwhile may have approved or refused it.
    pub(super) fn note_wait(&mut self, handle: Handle<Job>, since: Time, has_call: bool) {
        let Some(job) = self.causes.jobs.at(handle) else { return };
        let running = self.causes.running_in(job.process);
        let newer: SmallVec<[_; 4]> =
            running.take_while(|other| since <= other.began).take(MAX_HEIRS + 1).collect();
        let is_untraced = |other: &Job| other.trace.is_none_or(|(basis, _)| basis != Basis::Request);
        let is_known = |other: &Job| job.heirs.iter().any(|&(known, _)| known == other.handle);
        let heirs: SmallVec<[_; 4]> =
            newer.iter().filter(|it| is_untraced(it) && !is_known(it)).map(|it| it.handle).collect();
        let is_too_busy =
            job.heirs.len() + heirs.len() > MAX_HEIRS || (newer.len() > MAX_HEIRS && !heirs.is_empty());
        drop(newer);

        // An approval may have been answered already. A script gets it from its terminal.
        let has_arrivals =
            self.processes.get(job.process).is_some_and(|process| since <= process.load.last_begun);
        let busy_until = job.calls.last().and_then(|&call| self.calls.get(call)).map(|call| call.ended());
        let has_paused = since.max(busy_until.unwrap_or_default()) + PAUSE < self.now
            && (has_arrivals || !job.is_served());
        let has_unknown_heir =
            is_too_busy || (has_paused && (!job.is_served() || self.has_untraced_since(job, since)));

        let Some(job) = self.causes.jobs.at_mut(handle) else { return };
        job.resumed = job.resumed.or(has_unknown_heir.then_some(self.now));
        // A slow tool of the program's own is one pause. Where calls wait for a person, any later one may have too.
        if is_too_busy || (has_paused && (has_call || job.pauses.len() == MAX_WAITS)) {
            job.held.get_or_insert(self.now);
        } else if has_paused {
            job.pauses.push(self.now);
        }
        if !is_too_busy {
            job.heirs.extend(heirs.into_iter().map(|heir| (heir, self.now)));
        }
        if has_arrivals {
            let is_full = job.waits.len() == MAX_WAITS;
            let joins = job.waits.last().is_some_and(|last| is_full || since <= *last.end());
            let joined = if joins { job.waits.pop() } else { None };
            job.waits.push(joined.map_or(since, |last| since.min(*last.start()))..=self.now);
        }
    }

    fn has_untraced_since(&self, job: &Job, since: Time) -> bool {
        let latest = self.causes.untraced.get(&(job.process, 0)).and_then(|jobs| jobs.last());
        latest.and_then(|&latest| self.causes.jobs.at(latest)).is_some_and(|latest| since <= latest.began)
    }

    /// Whether the job had passed to a request whose trace is not known by the time of a call.
    pub(super) fn may_have_heir(&self, call: &Call, job: &Job) -> bool {
        job.resumed.is_some_and(|resumed| resumed <= call.opened)
            || self.heirs_of(job).any(|noted| noted <= call.opened)
    }

    /// Whether two calls of a job may rightly be in different traces. An heir can work beside the job, but a script
    /// begins a new trace only at a pause.
    pub(super) fn may_have_passed(&self, job: &Job, one: &Call, other: &Call) -> bool {
        let (from, to) = (one.opened.min(other.opened), one.opened.max(other.opened));
        let heirs = job.resumed.filter(|_| job.is_served()).into_iter().chain(self.heirs_of(job));
        heirs.chain(job.held).any(|time| time <= to)
            || job.pauses.iter().any(|&time| from < time && time <= to)
    }

    /// When each wait ended that a request with no context may have put an end to.
    fn heirs_of(&self, job: &Job) -> impl Iterator<Item = Time> {
        job.heirs.iter().filter_map(|&(heir, noted)| {
            self.causes.jobs.at(heir).is_none_or(|heir| may_approve(heir, noted)).then_some(noted)
        })
    }

    /// Whether `other` may rightly have made a call that content gives to `job`: it has approved it, asked the same,
    /// been answered from a cache, looked up what `job` left, or is what `job` polls for.
    pub(super) fn may_have_taken_over(&self, other: &Job, job: &Job, call: &Call, cause: &Cause) -> bool {
        let Some((_, request)) = &other.request else { return false };
        let may_share = match cause.link {
            Link::Model => {
                let is_listening = other.is_fetch() && other.began + PAUSE < job.began;
                (!other.has_conversation
                    && !is_listening
                    && other.is_open_at(job.first_answer.unwrap_or(call.began)))
                    || (job.ended.is_some_and(|ended| (ended..=call.began).contains(&other.began))
                        && other.is_open_at(call.began))
            }
            Link::Value => job.is_fetch() && other.began < job.began,
            _ => false,
        };
        let is_twin = job.twins.contains(&other.handle) && other.afterthoughts.len() < MAX_AFTERTHOUGHTS;
        may_have_approved(other, job) || may_share || is_twin || call.request.relays(request)
    }

    /// Whether a request that has nothing of its own to ask the model may be going on with what `job` had begun.
    pub(in crate::model) fn may_have_successor(&self, call: &Call, cause: &Cause, job: &Job) -> bool {
        let is_in_own_trace = self.is_in_trace_of(call, job);
        self.causes.running_in(job.process).take(MAX_HEIRS).any(|other| {
            other.handle != job.handle
                && !other.has_conversation
                && other.counted.is_none()
                && !other.is_fetch()
                && (self.is_in_trace_of(call, other) || !is_in_own_trace)
                && self.may_have_taken_over(other, job, call, cause)
        })
    }
}

pub(super) fn may_have_approved(request: &Job, job: &Job) -> bool {
    job.waits.iter().any(|wait| wait.contains(&request.began) && may_approve(request, *wait.end()))
}

/// An approval has no question of its own for the model, unless that is whether it is one.
fn may_approve(request: &Job, by: Time) -> bool {
    !request.has_conversation || request.first_answer.is_some_and(|answered| answered <= by)
}
