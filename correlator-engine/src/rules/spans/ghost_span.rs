use std::time::Duration;

use super::{
    after_task::SpanAfterTask,
    relatives::{calls_of, is_openers_own},
};
use crate::{
    model::{Call, ROUNDING, World},
    record::{Level, Lifecycle, Rule, phrase},
    rules::{
        case::Case,
        text::Text,
        violation::{Subject, Violation},
    },
    wire::{Host, Role, SessionId, Span, SpanKind, Time},
};

pub const TEXT: Text = Text {
    summary: "a span starts under a session or a task that has ended",
    help: "start late work in a trace of its own with a link, or mark it with resume_nonce",
    example: "",
    finds: "Suspected: a span starts under an opener's own span after its session ended, or under an ended \
        span with `a2a.task.id` after that task ended. It has neither `resume_nonce` nor the task's terminal \
        `task_status`, and nor has its call. The span is marked quarantined.\n\nConfirmed: its parent names \
        the opener's method, or it starts too late to be clean-up. That is over one second after the end for \
        an operation, and over five for any other span, counted from the end of a first step of clean-up if \
        there was one.\n\nA session's end is known from the wire. A task's is known from the wire, or from a \
        span whose `a2a.task.state` or `task_status` says so, as of that span's end. Where the two times may \
        be of different hosts' clocks, the finding is only suspected.\n\nUnder `--strict`, clean-up is \
        confirmed too, and only a memory write may give `task_status` in place of `resume_nonce`.",
    matters: "The span's time and errors count against work that had finished.",
    fix: "Do not keep a session's or a task's context in callbacks and background tasks that outlive it. Give such \
        work a root span that links to the task. Where it continues the task on purpose, set `resume_nonce`.",
    legitimate: "An ordinary child of an ended span, a child of a span that is still open, and whatever runs \
        under a poll, a cancel or the orchestrator's own span are not reported. Nor, without `--strict`, is \
        the span of a call that does no work, of an HTTP POST or DELETE not seen to carry an operation, or \
        of a database call within five seconds of the end: that is how an SDK pushes and stores a task's \
        last state, and closes a session. Other clean-up is suspected; start its span before the task ends, \
        or give it `task_status`.",
};

/// How long after the end clean-up may still start: an operation such as releasing a lock, and anything else. An SDK
/// waits up to four seconds for a server to exit.
const LAST_OPERATION: Duration = Duration::from_secs(1);
const LAST_CLEAN_UP: Duration = Duration::from_secs(5);
const MAY_BE_CLEAN_UP: &str = "this is clean-up; start its span before the end, or give it a resume_nonce";

pub fn check<'a>(case: &mut Case<'a>, span: &'a Span) -> Option<Violation<'a>> {
    let parent = case.world.forest.parent(span).filter(|parent| parent.end + ROUNDING < span.start)?;
    if span.labels().has_resume_nonce || calls_of(case.world, span).any(|call| call.request.has_resume_nonce)
    {
        return None;
    }
    under_opener(case, span, parent).or_else(|| under_task(case, span, parent))
}

fn under_opener<'a>(case: &mut Case<'a>, span: &'a Span, parent: &'a Span) -> Option<Violation<'a>> {
    let world = case.world;
    let (session, ended, host) = ended_session(world, parent, span.seen_on())?;
    // A server is still starting when a client that gave up on it has gone.
    if span.start <= ended + ROUNDING || span.role() == Some(Role::Opener) {
        return None;
    }
    let calls = || world.calls_carrying(parent.id).filter(|call| ended < call.began);
    if span.kind == SpanKind::Server && calls().any(|call| call.request.has_resume_nonce) {
        return None;
    }
    let subject = Subject::Session(session);
    let is_found_on_wire =
        calls().any(|call| call.host == host && case.findings.has_violated(call, Rule::GhostCall));
    if is_found_on_wire {
        case.findings.confirm(
            Rule::GhostCall,
            subject,
            phrase!("that parent is the opener's own {}", parent),
        );
    }
    if !case.strict && !is_found_on_wire && is_tidying_up(world, span, ended) {
        return None;
    }
    let rule = if is_found_on_wire { Rule::GhostCall } else { Rule::GhostSpan };
    let is_same_clock = is_found_on_wire || (span.exporter.is_some() && span.seen_on() == host);
    // A span that does not say that it is an opener's may be that of a step, whose clean-up belongs under it.
    let may_be_clean_up = !is_found_on_wire && parent.role().is_none() && may_be_clean_up(case, span, ended);
    let level = Level::confirmed_if(is_same_clock && !may_be_clean_up);
    let violation = Violation::new(
        rule,
        level,
        subject,
        phrase!("a span starts under the opener of {}, which has ended", session),
    )
    .span(span)
    .repeat_if(is_found_on_wire)
    .lifecycle(Lifecycle::Session(session))
    .fact("opener", parent)
    .fact("ended", phrase!("{} before the span began", span.start.since(ended)))
    .fact("seen", span)
    .doubt_if(!is_same_clock, "the span is of another host, whose clock differs")
    .doubt_if(is_same_clock && may_be_clean_up, MAY_BE_CLEAN_UP);
    Some(violation)
}

/// The session whose opener this span is of, with when and where it ended. One of `host` comes first.
fn ended_session(world: &World, span: &Span, host: Host) -> Option<(SessionId, Time, Host)> {
    match (span.kind, span.role()) {
        (SpanKind::Server, Some(Role::Opener)) => {
            let opener = world.call_of(span)?;
            let session = world.session(opener)?;
            Some((session.real_id()?, session.ended?, opener.host))
        }
        _ if is_openers_own(world, span) => {
            let mut ended =
                world.hosts_from(host).filter_map(|host| world.sessions.ended_opener(host, span.id));
            // A context that was passed on is the span of the call being served, not of the opener.
            let own = ended.find(|it| !it.opener.is_borrowed || span.role() == Some(Role::Opener))?;
            Some((own.session, own.ended, own.opener.host))
        }
        _ => None,
    }
}

fn under_task<'a>(case: &mut Case<'a>, span: &'a Span, parent: &'a Span) -> Option<Violation<'a>> {
    let (world, mut late) = (case.world, SpanAfterTask::of(case, span, parent)?);
    let (labels, state) = (span.labels(), Some(late.end.state));
    let excuses = |writes_memory| writes_memory || !case.strict;
    let admits_end =
        [labels.task_status, labels.task_state].contains(&state) && excuses(labels.writes_memory);
    let mut requests = calls_of(world, span).map(|call| &call.request);
    if admits_end
        || requests.any(|it| it.task_status == state && excuses(it.memory.is_some()))
        || (!case.strict && is_tidying_up(world, span, late.end.time))
        || world.calls_served_by(span).any(|call| call.began <= late.end.time)
    {
        return None;
    }
    let message = phrase!("a span starts under {}, which has ended", late.lifecycle.clone());
    let found_on_wire = [Rule::WriteAfterCancel, Rule::WorkAfterCancel]
        .into_iter()
        .find(|&rule| calls_of(world, span).any(|call| case.findings.has_violated(call, rule)));
    // To write to memory is no way to clean up.
    if found_on_wire != Some(Rule::WriteAfterCancel) && may_be_clean_up(case, span, late.end.time) {
        late.doubt(MAY_BE_CLEAN_UP);
    }
    if let Some(rule) = found_on_wire {
        if late.level == Level::Confirmed {
            case.findings.confirm(rule, late.subject, phrase!("{} is a child of the task's own span", span));
        }
        case.findings.report(world, late.violation(rule, message.clone()).repeat_if(true));
    }
    Some(late.violation(Rule::GhostSpan, message).repeat_if(found_on_wire.is_some()))
}

fn may_be_clean_up(case: &Case, span: &Span, ended: Time) -> bool {
    let is_operation = span.role() == Some(Role::Operation)
        || span.labels().writes_memory
        || calls_of(case.world, span).any(Call::is_operation);
    // A first step can be slow, such as an upload before a lock is released.
    let siblings =
        case.world.forest.parent(span).into_iter().flat_map(|it| case.world.forest.children(it.id));
    let first_steps = siblings.filter(|it| ended < it.start && it.start <= ended + LAST_OPERATION);
    let since =
        first_steps.map(|it| it.end).filter(|&end| end <= span.start + ROUNDING).max().unwrap_or(ended);
    !case.strict && span.start <= since + if is_operation { LAST_OPERATION } else { LAST_CLEAN_UP }
}

/// Closing a session, cancelling a call, or pushing or storing the news of the end is no further work.
fn is_tidying_up(world: &World, span: &Span, ended: Time) -> bool {
    let labels = span.labels();
    let stores_the_end = labels.uses_database && !labels.writes_memory && span.start <= ended + LAST_CLEAN_UP;
    match span.role() {
        Some(role) => role != Role::Operation,
        None => {
            span.kind == SpanKind::Client
                && (labels.posts_or_deletes || stores_the_end)
                && !calls_of(world, span).any(Call::is_operation)
        }
    }
}
