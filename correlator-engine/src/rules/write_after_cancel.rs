use std::time::Duration;

use super::{Account, Case, Charge, Claimed, Rule, Subject, Text, tainted_read::Taints, wording::named};
use crate::{
    model::{Call, MAX_CONSULTED, Process, Task},
    record::Level,
    wire::{MemoryKind, TaskState, TraceId},
};

/// An SDK hands a call to a writer of its own, so one made before a cancellation can be written this long after.
const QUEUED: Duration = Duration::from_millis(50);

pub const TEXT: Text = Text {
    summary: "a cancelled task writes to memory",
    help: "stop the task's background work when it is cancelled, or tag the write with task_status=cancelled",
    finds: "Confirmed: a memory write starts after its A2A or MCP task was seen cancelled. It comes from the \
        task's worker or a descendant, in the task's trace, without `task_status=cancelled`. The write is marked \
        quarantined.\n\nSuspected: the same, while the worker serves anything else in that trace or has served \
        another task in it, or where the worker began the trace itself. Also within 50 ms of the cancellation, when \
        the write may have been queued already, and within a minute of a gap or an attach.",
    matters: "The entry looks like the result of finished work, and other agents will trust it.",
    fix: "Tie background work to its task. `a2a-sdk` cancels the executor's coroutine, but not what that started \
        with `asyncio.create_task`; use a task group, or cancel such tasks in `cancel`. If a partial result is \
        worth keeping, send `task_status=cancelled` in `_meta` or `baggage`, and store it with the entry.",
    legitimate: "A write that began before the cancellation, one after a cancel that was not honoured, a tagged \
        one, and the orchestrator's own record of the cancellation are not reported.",
};

/// The cancelled task under which a call was started.
pub fn cancelled_task<'a>(case: &Case<'a>, call: &Call) -> Option<(&'a Process, &'a Task, TraceId)> {
    let (sender, (parent, _)) = (case.world.sender(call)?, call.request.carriers().next()?);
    let task = case.world.cancelled_task(sender, parent.trace).filter(|task| task.since < call.began)?;
    // A gateway that passes the call on is not a second cause.
    let is_relay = sender
        .serving
        .within(parent.trace)
        .take(MAX_CONSULTED)
        .any(|work| call.request.relays(&work.request));
    (!is_relay && call.request.task_status != Some(TaskState::Cancelled)).then_some((
        sender,
        task,
        parent.trace,
    ))
}

pub fn is_memory_write(call: &Call) -> bool {
    call.request.memory.as_ref().is_some_and(|access| access.kind == MemoryKind::Write)
}

pub fn sent(case: &mut Case, call: &Call, taints: &mut Taints) -> Option<Claimed> {
    let (sender, task, trace) = cancelled_task(case, call).filter(|_| is_memory_write(call))?;
    let worker = case.world.process(task.worker?);
    let used = case.world.trace_use(task.worker?, trace);
    // A descendant's request is the task's own only if it came down from the worker's side.
    let serves_a_stranger = sender.serving.within(trace).take(MAX_CONSULTED).any(|work| {
        let caller = case.world.call(work.call).and_then(|call| call.sender);
        !sender.lineage().any(|ancestor| Some(ancestor) == caller)
    });
    // Where the worker began the trace, the orchestrator runs in its process.
    let has_other_work = worker
        .is_some_and(|worker| worker.serving.has(trace) || !worker.is_fully_seen(case.world.now))
        || used.is_none_or(|used| used.tasks > 1 || used.is_origin)
        || serves_a_stranger;
    let could_be_earlier = call.began < task.since + QUEUED;
    let level = if has_other_work || could_be_earlier { Level::Suspected } else { Level::Confirmed };
    taints.note_write(call, sender, task, level);

    let charge = Charge::new(Rule::WriteAfterCancel, level, Subject::Task(task.key));
    case.charge(charge.call(call).lifecycle(task), || {
        let turn = task.turns.last();
        Account::new(format_args!("memory is written for {task} after it was cancelled"))
            .with_some(
                "task",
                turn.and_then(|turn| {
                    Some(format!(
                        "{}  {}",
                        turn.request.context()?.traceparent,
                        named(turn.call, &turn.request)
                    ))
                }),
            )
            .with("cancelled", format_args!("{:.1?} before the write began", call.began.since(task.since)))
            .seen(call)
            .doubt(
                has_other_work,
                "the write is for other work in the same trace; tag writes with task_status to settle it",
            )
            .doubt(could_be_earlier, "the write was already queued when the task was cancelled")
    })
}
