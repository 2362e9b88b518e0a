//! A call outside its request's trace, where its cause is not firm enough to say so: the suspicions of
//! `crossed_context` and `context_dropped` that rest on circumstance.

use super::{
    case::Case,
    story,
    values::named,
    violation::{Subject, Violation},
};
use crate::{
    model::{Call, Whither},
    record::{Level, Rule, phrase},
};

pub const IN_EARLIER_TRACE: &str = "a request's calls are in the trace of an earlier request";
pub const FOLLOW_UP: &str =
    "the request brought no context, and continues the earlier one's trace on purpose";

pub fn check<'a>(&Case { world, ref findings, .. }: &Case<'a>, call: &'a Call) -> Option<Violation<'a>> {
    let (stray, sender) = (world.suspected_stray(call)?, call.sender?);
    let (served, request) = stray.within.as_ref()?;
    if [Rule::WriteAfterCancel, Rule::WorkAfterCancel, Rule::GhostCall]
        .iter()
        .any(|&it| findings.has_violated(call, it))
    {
        return None;
    }
    let (rule, message, doubt) = match stray.whither {
        Whither::Answered if request.is_bare() => (Rule::CrossedContext, IN_EARLIER_TRACE, FOLLOW_UP),
        Whither::Answered => (
            Rule::CrossedContext,
            IN_EARLIER_TRACE,
            "this is the earlier request's work, which goes on after its reply",
        ),
        // An operation is suspected of that as it is sent.
        Whither::Unreceived if call.is_operation() => return None,
        Whither::Untraced => return None,
        Whither::Unreceived => (
            Rule::ContextDropped,
            "a call made while serving a request is in a trace that its process never received",
            "the trace is restarted on purpose, or the call is a background job's",
        ),
    };
    let earlier = world.causes.owner_of(sender, call.request.traces().next()?).filter(|job| job.is_served());
    let earlier = earlier.map(|job| phrase!("{}  {}", story::context(world, job).as_ref(), story::name(job)));
    let violation = Violation::new(rule, Level::Suspected, Subject::Process(sender), message)
        .call(call)
        .by_cause()
        .intended(request.carriers().next().map(|(parent, _)| parent))
        .optional_fact("earlier", earlier)
        .carried("serving", named(*served, request), request.context())
        .seen(call)
        .doubt(doubt);
    Some(violation)
}
