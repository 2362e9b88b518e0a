//! When a context is stale. Every rule that says so asks here.
//!
//! A context is *inherited* if its trace is one that its process or its session began with. It is *stale* if its
//! sender is at work on something else: on a request in another trace or, by its spans, on a job in another trace.

use std::rc::Rc;

use super::{
    joins::ROUNDING,
    state::{call::Call, process::Process, session::Opener},
    world::World,
};
use crate::wire::{CallId, Context, Parent, Span, TraceId};

/// Where a call's trace comes from. At least one of the two is present.
#[derive(Clone, Copy)]
pub struct Inheritance<'a> {
    /// The sender's `TRACEPARENT`.
    pub environment: Option<&'a Rc<Context>>,
    /// Of the session's openers in that trace, the one that is most like the call.
    pub opener: Option<&'a Opener>,
    /// The first of those openers.
    pub since: Option<CallId>,
}

impl World {
    pub fn inheritance(&self, call: &Call, parent: Parent) -> Option<Inheritance<'_>> {
        let environment = self.sender(call).and_then(|sender| sender.environment_in(parent.trace));
        let mut openers = self.session(call)?.openers.iter().filter(|opener| {
            (!opener.is_stand_in || opener.sender == call.sender) && opener.carrier_in(parent.trace).is_some()
        });
        let Some(first) = openers.next() else {
            return environment.is_some().then_some(Inheritance { environment, opener: None, since: None });
        };
        let opener = [first].into_iter().chain(openers).max_by_key(|it| (!it.is_stand_in, it.has(parent)));
        Some(Inheritance { environment, opener, since: Some(first.call) })
    }

    /// The process is serving something, but nothing in this trace.
    pub fn is_stale(&self, process: &Process, trace: TraceId) -> bool {
        process.is_busy() && !self.serving(process).has(trace) && !process.had_recent_gap(self.now)
    }

    /// The call lies within a job, whose process had the call's trace from before and sent that server nothing in
    /// the job's own.
    pub fn is_stale_in_job(&self, call: &Call, inherited_since: Option<CallId>, job: &Span) -> bool {
        let first_in_job = || self.history.first_since(job.start, &self.calls).map(|first| first.id);
        call.ended() <= job.end + ROUNDING
            && inherited_since.is_none_or(|opener| Some(opener) < first_in_job())
            && !self.history.has_call(job.id.trace, call.server, job.start..=job.end)
    }

    /// Whether the process may still be serving the request for which it sent this opener, which makes the
    /// opener's context its present one.
    pub fn is_still_on(&self, process: &Process, opener: &Opener, trace: TraceId) -> bool {
        // Of several that it was serving in the trace, any may be the one.
        let oldest = self.serving(process).within(trace).next();
        (opener.was_for_request && oldest.is_some_and(|work| work.call < opener.call))
            || process.had_recent_gap(self.now)
    }
}
