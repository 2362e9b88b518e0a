use super::{calls_of, ended_task::Overstay, memory_span::delegates};
use crate::{
    model::{Call, Departed, ROUNDING},
    record::{Level, Rule},
    rules::{Account, Case, Charge, Claimed, Subject, Text},
    wire::{Role, Span, SpanKind},
};

pub const TEXT: Text = Text {
    summary: "a span starts under a session or a task that has ended",
    help: "start late work in a trace of its own with a link, or mark it with resume_nonce",
    finds: "Confirmed: a span starts under an opener's own span after its session ended, or under an ended span \
        with `a2a.task.id` after that task ended. It has neither `resume_nonce` nor the task's terminal \
        `task_status`, and nor has its call. The span is marked quarantined.\n\nA session's end is known from the wire. A task's is known \
        from the wire, or from a span whose `a2a.task.state` or `task_status` says so, as of that span's end. Where \
        the two times may be of different hosts' clocks, the finding is only suspected.\n\nUnder `--strict`, only a \
        memory write may give `task_status` in place of `resume_nonce`.",
    matters: "The span's time and errors count against work that had finished.",
    fix: "Do not keep a session's or a task's context in callbacks and background tasks that outlive it. Give such \
        work a root span that links to the task. Where it continues the task on purpose, set `resume_nonce`.",
    legitimate: "An ordinary child of an ended span, a child of a span that is still open, and whatever runs under \
        a poll, a cancel or the orchestrator's own span are not reported. Nor, without `--strict`, is the span of a \
        call that does no work, or of an HTTP POST or DELETE not seen to carry an operation: that is how an SDK \
        pushes a task's last state, and closes a session. Other clean-up that starts directly under \
        a task's span after its end is reported; start its span before the task ends, or give it `task_status`.",
};

pub fn judge(case: &mut Case, span: &Span) -> Option<Claimed> {
    let parent = case.world.forest.parent(span).filter(|parent| parent.end + ROUNDING < span.start)?;
    if span.labels().has_resume_nonce || calls_of(case, span).any(|call| call.request.has_resume_nonce) {
        return None;
    }
    under_opener(case, span, parent).or_else(|| under_task(case, span, parent))
}

fn under_opener(case: &mut Case, span: &Span, parent: &Span) -> Option<Claimed> {
    let world = case.world;
    let (session, ended, host) = match (parent.kind, parent.role()) {
        (SpanKind::Server, Some(Role::Opener)) => {
            let opener = world.call_of(parent)?.call;
            let session = world.session(opener).filter(|session| session.is_real)?;
            (session.id, session.ended?, opener.host)
        }
        (SpanKind::Client, _) | (_, Some(Role::Opener)) => {
            // A context that was passed on is the span of the call being served, not of the opener.
            let is_own = |it: &&Departed| !it.opener.is_borrowed || parent.role() == Some(Role::Opener);
            let mut departed =
                world.hosts_from(span.seen_on()).filter_map(|host| world.departed(host, parent.id));
            departed.find(is_own).map(|it| (it.session, it.ended, it.opener.host))?
        }
        _ => return None,
    };
    // A server is still starting when a client that gave up on it has gone.
    (ended + ROUNDING < span.start && span.role() != Some(Role::Opener)).then_some(())?;
    let subject = Subject::Session(session);
    let calls = || world.calls_carrying(parent.id).filter(|past| ended < past.call.began);
    if span.kind == SpanKind::Server && calls().any(|past| past.call.request.has_resume_nonce) {
        return None;
    }
    if calls().any(|past| past.call.host == host && case.findings.is_charged(past.call.id, Rule::GhostCall)) {
        case.confirm(Rule::GhostCall, subject, "witness", || {
            format!("that parent is the opener's own {parent}")
        });
        return case
            .mark(Charge::new(Rule::GhostCall, Level::Confirmed, subject).span(span).lifecycle(&session));
    }
    let level =
        if span.exporter.is_some() && span.seen_on() == host { Level::Confirmed } else { Level::Suspected };
    case.charge(Charge::new(Rule::GhostSpan, level, subject).span(span).lifecycle(&session), || {
        Account::new(format_args!("a span starts under the opener of {session}, which has ended"))
            .with("opener", parent)
            .with("ended", format_args!("{:.1?} before the span began", span.start.since(ended)))
            .with("seen", span)
            .doubt(level == Level::Suspected, "the span is of another host, whose clock differs")
    })
}

fn under_task(case: &mut Case, span: &Span, parent: &Span) -> Option<Claimed> {
    let overstay = Overstay::of(case, span, parent).filter(|_| !delegates(case, parent))?;
    let labels = span.labels();
    let state = Some(overstay.end.state);
    let excuses = |writes_memory| writes_memory || !case.strict;
    let admits_end =
        [labels.task_status, labels.task_state].contains(&state) && excuses(labels.writes_memory);
    let mut requests = calls_of(case, span).map(|call| &call.request);
    if admits_end || requests.any(|it| it.task_status == state && excuses(it.memory.is_some())) {
        return None;
    }
    if !case.strict && is_tidying_up(case, span) {
        return None;
    }
    let charged = [Rule::WriteAfterCancel, Rule::WorkAfterCancel]
        .into_iter()
        .find(|&rule| calls_of(case, span).any(|call| case.findings.is_charged(call.id, rule)));
    if let Some(rule) = charged {
        if overstay.level == Level::Confirmed {
            case.confirm(rule, overstay.subject, "witness", || {
                format!("{span} is a child of the task's own span")
            });
        }
        let charge = |rule| {
            Charge::new(rule, overstay.level, overstay.subject).span(span).lifecycle(&overstay.lifecycle)
        };
        case.mark(charge(rule));
        return case.mark(charge(Rule::GhostSpan));
    }
    let charge = Charge::new(Rule::GhostSpan, overstay.level, overstay.subject);
    case.charge(charge.span(span).lifecycle(&overstay.lifecycle), || {
        overstay.account(format_args!("a span starts under {}, which has ended", overstay.lifecycle), span)
    })
}

/// Closing a session, cancelling a call, or pushing the news of the end to a webhook is no further work.
fn is_tidying_up(case: &Case, span: &Span) -> bool {
    match span.role() {
        Some(role) => role != Role::Operation,
        None => {
            span.kind == SpanKind::Client
                && span.labels().posts_or_deletes
                && !calls_of(case, span).any(Call::is_operation)
        }
    }
}
