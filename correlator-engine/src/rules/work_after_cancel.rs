use super::{Account, Case, Charge, Claimed, Rule, Subject, Text, shown, write_after_cancel::cancelled_task};
use crate::{
    model::{Call, Task},
    record::Level,
    wire::{Role, TaskReport, TaskState},
};

pub const TEXT: Text = Text {
    summary: "a task goes on after it has ended",
    help: "stop the task's work before reporting it cancelled, and let no update follow a terminal state",
    finds: "Confirmed: a task in a terminal state reports a different one. That is another terminal state, a poll \
        begun after the end that finds it running, or a new status on the stream that reported the \
        end.\n\nSuspected: operations other than memory writes start from the worker, or a descendant, in a \
        cancelled task's trace, while it serves nothing else in that trace.",
    matters: "Callers act on the first terminal state that they see. Work after it has effects that nobody waits \
        for, and its spans extend a trace that has been reported as over.",
    fix: "Cancel and await the task's work before publishing the state, and make the task store refuse a change to \
        a terminal task. Clean-up that must run can carry `task_status=cancelled`.",
    legitimate: "Clean-up and compensation after a cancellation are suspected unless they are tagged. A late reply, \
        and replayed or duplicate events, are not reported.",
};

pub fn sent(case: &mut Case, call: &Call) -> Option<Claimed> {
    let (sender, task, trace) = cancelled_task(case, call).filter(|_| !call.request.has_resume_nonce)?;
    let mut workers = [Some(sender), case.world.process(task.worker?)].into_iter().flatten();
    if workers.any(|process| process.serving.has(trace) || process.had_recent_gap(case.world.now)) {
        return None;
    }
    let charge = Charge::new(Rule::WorkAfterCancel, Level::Suspected, Subject::Task(task.key));
    case.charge(charge.call(call).lifecycle(task), || {
        Account::new(format_args!("work starts for {task} after it was cancelled"))
            .with("cancelled", format_args!("{:.1?} before this call began", call.began.since(task.since)))
            .seen(call)
            .doubt(true, "this is clean-up; tag it with task_status=cancelled to say so")
    })
}

pub fn reported(case: &mut Case, task: &Task, report: &TaskReport, call: Option<&Call>) {
    if !task.state.is_terminal() || [task.state, TaskState::Unknown].contains(&report.state) {
        return;
    }
    // Anything else may be an older state on a slower connection, or a replay.
    let is_certainly_later = call.is_some_and(|call| {
        let is_new_on_its_stream = task.told_by == Some(call.id)
            && !task.was_told_by_snapshot
            && !task.statuses.contains(&report.status);
        is_new_on_its_stream || (call.request.role == Role::Poll && task.since < call.began)
    });
    if !report.state.is_terminal() && !is_certainly_later {
        return;
    }
    let mut charge = Charge::new(Rule::WorkAfterCancel, Level::Confirmed, Subject::Task(task.key))
        .process(task.worker.and_then(|worker| case.world.process(worker)))
        .lifecycle(task);
    if let Some(context) = task.turns.last().and_then(|turn| turn.request.context()) {
        charge = charge.context(context);
    }
    let now = case.world.now;
    case.charge(charge, || {
        Account::new(format_args!(
            "{task} is reported {} after it was {}",
            report.state.name(),
            task.state.name()
        ))
        .with("ended", format_args!("{:.1?} before this report", now.since(task.since)))
        .with(
            "seen",
            call.map_or("in a notification".into(), |call| format!("in the reply to {}", shown(call))),
        )
    });
}
