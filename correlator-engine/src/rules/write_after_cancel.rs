use std::time::Duration;

use super::{
    case::Case,
    tainted_read::Taints,
    text::Text,
    values::named,
    violation::{Subject, Violation},
};
use crate::{
    model::{Call, MAX_CONSULTED, Process, ProcessId, Task, World},
    record::{Level, Rule, phrase},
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
        another task or request in it, or where the worker began the trace itself. Also within 50 ms of the cancellation, when \
        the write may have been queued already, and within a minute of a gap or an attach.",
    matters: "The entry looks like the result of finished work, and other agents will trust it.",
    fix: "Tie background work to its task. `a2a-sdk` cancels the executor's coroutine, but not what that started \
        with `asyncio.create_task`; use a task group, or cancel such tasks in `cancel`. If a partial result is \
        worth keeping, send `task_status=cancelled` in `_meta` or `baggage`, and store it with the entry.",
    legitimate: "A write that began before the cancellation, one after a cancel that was not honoured, a tagged \
        one, and the orchestrator's own record of the cancellation are not reported.",
};

pub fn check<'a>(case: &Case<'a>, call: &'a Call, taints: &mut Taints) -> Option<Violation<'a>> {
    if !is_memory_write(call) {
        return None;
    }
    let world = case.world;
    let AfterCancel { sender, task, worker, trace } = cancelled_task(world, call)?;
    let turns = task.turns.iter().filter(|turn| turn.worker == Some(worker) && turn.is_in(trace)).count();
    // A descendant's request is the task's own only if it came down from the worker's side.
    let mut served = world.serving(sender).within(trace).take(MAX_CONSULTED);
    let serves_a_stranger =
        served.any(|work| !sender.lineage().any(|ancestor| Some(ancestor) == work.caller));
    // Where the worker began the trace, the orchestrator runs in its process.
    let has_other_work = serves_a_stranger
        || world
            .processes
            .get(worker)
            .is_some_and(|it| world.serving(it).has(trace) || !it.is_fully_seen(world.now))
        || world
            .trace_use(worker, trace)
            .is_none_or(|used| used.tasks > 1 || used.served as usize > turns || used.is_origin);
    let could_be_earlier = call.began < task.since + QUEUED;
    let level = Level::confirmed_if(!has_other_work && !could_be_earlier);
    taints.note_write(call, sender, task, level);

    let turn = task
        .turns
        .last()
        .and_then(|it| Some(phrase!("{}  {}", it.request.context()?, named(it.call, &it.request))));
    let message = phrase!("memory is written for {} after it was cancelled", task.lifecycle());
    let violation = Violation::new(Rule::WriteAfterCancel, level, Subject::Task(task.key), message)
        .call(call)
        .lifecycle(task.lifecycle())
        .optional_fact("task", turn)
        .fact("cancelled", phrase!("{} before the write began", call.began.since(task.since)))
        .seen(call)
        .doubt_if(
            has_other_work,
            "the write is for other work in the same trace; tag writes with task_status to settle it",
        )
        .doubt_if(could_be_earlier, "the write was already queued when the task was cancelled");
    Some(violation)
}

/// A call that was started under a cancelled task.
pub struct AfterCancel<'a> {
    pub sender: &'a Process,
    pub task: &'a Task,
    /// The sender, or its ancestor that worked on the task.
    pub worker: ProcessId,
    pub trace: TraceId,
}

pub fn cancelled_task<'a>(world: &'a World, call: &Call) -> Option<AfterCancel<'a>> {
    let (sender, trace) = (world.sender(call)?, call.request.carriers().next()?.0.trace);
    let (task, worker) = world.cancelled_task(sender, trace).filter(|(task, _)| task.since < call.began)?;
    // A gateway that passes the call on is not a second cause.
    let is_relay = world
        .serving(sender)
        .within(trace)
        .take(MAX_CONSULTED)
        .any(|work| call.request.relays(&work.request));
    (!is_relay && call.request.task_status != Some(TaskState::Cancelled)).then_some(AfterCancel {
        sender,
        task,
        worker,
        trace,
    })
}

pub fn is_memory_write(call: &Call) -> bool {
    call.request.memory.as_ref().is_some_and(|access| access.kind == MemoryKind::Write)
}
