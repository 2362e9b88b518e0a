use std::time::Duration;

use super::{
    case::Case,
    text::Text,
    violation::{Subject, Violation},
    write_after_cancel::{AfterCancel, cancelled_task},
};
use crate::{
    model::{Call, Task, UNIQUE_ID},
    record::{Level, Rule, phrase},
    wire::{Role, TaskReport, TaskState},
};

/// How long a task's end may take to reach all who read its store.
const STORING: Duration = Duration::from_secs(1);

pub const TEXT: Text = Text {
    summary: "a task goes on after it has ended",
    help: "stop the task's work before reporting it cancelled, and let no update follow a terminal state",
    finds: "Confirmed: a task in a terminal state reports a different one. That is another terminal state, a poll \
        begun after the end that finds it running, or a new status on the stream that reported the \
        end.\n\nSuspected: operations other than memory writes start from the worker, or a descendant, in a \
        cancelled task's trace, while it serves nothing else in that trace and has served nothing there since. Also a poll \
        that finds the task running within a second of an end that was streamed, pushed or told by another process.",
    matters: "Callers act on the first terminal state that they see. Work after it has effects that nobody waits \
        for, and its spans extend a trace that has been reported as over.",
    fix: "Cancel and await the task's work before publishing the state, and make the task store refuse a change to \
        a terminal task. Clean-up that must run can carry `task_status=cancelled`.",
    legitimate: "Clean-up and compensation after a cancellation are suspected unless they are tagged. A late reply, \
        and replayed or duplicate events, are not reported.",
};

pub fn check<'a>(case: &Case<'a>, call: &'a Call) -> Option<Violation<'a>> {
    let world = case.world;
    let AfterCancel { sender, task, worker, trace } = cancelled_task(world, call)?;
    let mut workers = [sender].into_iter().chain(world.processes.get(worker));
    // A request's work can go on after its reply.
    let has_later_request = world
        .trace_use(worker, trace)
        .zip(task.turns.last())
        .is_some_and(|(used, turn)| turn.call < used.last_served);
    if call.request.has_resume_nonce
        || has_later_request
        || workers.any(|it| world.serving(it).has(trace) || it.had_recent_gap(world.now))
    {
        return None;
    }
    let message = phrase!("work starts for {} after it was cancelled", task.lifecycle());
    let violation = Violation::new(Rule::WorkAfterCancel, Level::Suspected, Subject::Task(task.key), message)
        .call(call)
        .lifecycle(task.lifecycle())
        .fact("cancelled", phrase!("{} before this call began", call.began.since(task.since)))
        .seen(call)
        .doubt("this is clean-up; tag it with task_status=cancelled to say so");
    Some(violation)
}

pub fn check_report<'a>(
    case: &Case<'a>,
    task: &'a Task,
    report: &TaskReport,
    call: Option<&Call>,
) -> Option<Violation<'a>> {
    if !task.state.is_terminal() || [task.state, TaskState::Unknown].contains(&report.state) {
        return None;
    }
    // Anything else may be an older state on a slower connection, or a replay.
    let is_certainly_later = call.is_some_and(|call| {
        let is_new_on_its_stream = task.told_by == Some(call.id)
            && !task.was_told_by_snapshot
            && !task.statuses.contains(&report.status);
        is_new_on_its_stream || (call.request.role == Role::Poll && task.since < call.began)
    });
    if !report.state.is_terminal() && !is_certainly_later {
        return None;
    }
    // A store can lag behind what was streamed or pushed, and one process's view of it behind another's.
    let may_lag = !report.state.is_terminal()
        && call.is_some_and(|call| {
            let is_from_same_store =
                task.was_told_by_snapshot && task.told_by.is_some() && task.teller == call.receiver;
            call.request.role == Role::Poll && !is_from_same_store && call.began < task.since + STORING
        });
    // The id may be that of a new task, whose message was lost.
    let is_after_gap = task.id.as_ref().is_some_and(|id| id.len() < UNIQUE_ID)
        && call.into_iter().flat_map(|call| [call.sender, call.receiver]).any(|end| {
            end.and_then(|end| case.world.processes.get(end)).is_some_and(|end| end.had_gap_since(task.since))
        });
    let message = phrase!(
        "{} is reported {} after it was {}",
        task.lifecycle(),
        report.state.name(),
        task.state.name()
    );
    let level = Level::confirmed_if(!may_lag && !is_after_gap);
    let violation = Violation::new(Rule::WorkAfterCancel, level, Subject::Task(task.key), message)
        .process(task.worker.and_then(|worker| case.world.processes.get(worker)))
        .context(task.turns.last().and_then(|turn| turn.request.context()))
        .lifecycle(task.lifecycle())
        .fact("ended", phrase!("{} before this report", case.world.now.since(task.since)))
        .fact("seen", call.map_or(phrase!("in a notification"), |call| phrase!("in the reply to {}", call)))
        .doubt_if(may_lag, "the task's store had not caught up yet")
        .doubt_if(is_after_gap, "this is a new task with the same id, whose beginning was missed");
    Some(violation)
}
