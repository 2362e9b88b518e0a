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
    example: "While it works on an A2A task, an agent schedules a callback that keeps the task's context. \
        The task completes, and a minute later the callback runs and starts a span. That span becomes a \
        child of the finished task's span, and makes the task's trace a minute longer.",
    finds: "Suspected when a span starts in either of these places:\n\n\
        - Under the span of the request that opened an MCP session (`initialize` or `server/discover`), \
        after that session has ended.\n\
        - Under an ended span that has `a2a.task.id`, after that task has ended.\n\n\
        The span is marked as quarantined. It is not reported if the span or its call has a `resume_nonce`, \
        or has the task's terminal state as `task_status`.\n\n\
        Confirmed in either of these cases:\n\n\
        - The attributes of the parent span name the method that opened the session.\n\
        - The span starts too late to be clean-up: more than one second after the end for an operation, and \
        more than five seconds for any other span. If a first step of clean-up ran, the time counts from the \
        end of that step.\n\n\
        correlator learns of a session's end from the traffic. It learns of a task's end from the traffic, \
        or from a span whose `a2a.task.state` or `task_status` is terminal, in which case the task ends when \
        that span does. If the end and the span may have been timed by the clocks of different hosts, the \
        finding is only suspected.\n\n\
        `--strict` confirms clean-up too, and accepts `task_status` in place of `resume_nonce` only on a \
        memory write.",
    matters: "The span's time and errors count against work that had already finished.",
    fix: "Do not keep the context of a session or a task in callbacks and background work that outlive it. \
        Give such work a new root span with a link to the task. If the work continues the task on purpose, \
        set `resume_nonce`.",
    legitimate: "An ordinary child of an ended span, and a child of a span that is still open, are not \
        reported. Neither is anything that runs under a poll, a cancel or the orchestrator's own span.\n\n\
        SDKs push and store a task's last state, and close a session, after the end. Without `--strict`, \
        these spans are therefore not reported either:\n\n\
        - The span of a call that is not an operation, such as a notification.\n\
        - The span of an HTTP POST or DELETE that was not seen to carry an operation.\n\
        - The span of a database call within five seconds of the end.\n\n\
        Other clean-up is suspected. To avoid that, start its span before the task ends, or give the span a \
        `task_status`.",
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
    // Either end of the session may have been the first to see it end.
    let is_surely_later = world.clocks.error(host, span.seen_on()).is_some()
        && ended + world.clocks.widest_error(span.seen_on()) < span.start;
    let is_same_clock = is_found_on_wire || (span.exporter.is_some() && is_surely_later);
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
