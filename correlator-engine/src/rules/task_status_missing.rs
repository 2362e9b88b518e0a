use super::{
    case::Case,
    text::Text,
    violation::{Subject, Violation},
};
use crate::{
    model::{Call, Task, World},
    record::{Level, Rule, phrase},
};

pub const TEXT: Text = Text {
    summary: "a memory write does not say what state its task is in (`--strict` only)",
    help: "send task_status in _meta or baggage with every memory write",
    example: "A team requires every memory write to state its task's status. An agent stores an interim \
        result with `create_entities`, and sends no `task_status`. A later reader takes the entry for a \
        finished result.",
    finds: "Confirmed, only under `--strict`, in either of these cases:\n\n\
        - A memory write carries no `task_status`.\n\
        - The write's task has ended, and its `task_status` is not the state in which the task ended.",
    matters: "Without the status, a reader cannot tell a finished result from a partial result.",
    fix: "Send the task's current state as `task_status` in `_meta` or `baggage`, and store it with the \
        entry.",
    legitimate: "`task_status` is a convention that a team may adopt, and no specification requires it. \
        Nothing is reported without `--strict`.",
};

pub fn check<'a>(case: &Case<'a>, call: &'a Call) -> Option<Violation<'a>> {
    if !case.strict
        || !call.request.writes_memory()
        || case.findings.has_violated(call, Rule::WriteAfterCancel)
    {
        return None;
    }
    let message = match call.request.task_status {
        None => phrase!("a memory write carries no task_status"),
        Some(status) => {
            let task = ended_task(case.world, call).filter(|task| task.state != status)?;
            phrase!(
                "a memory write says that its task is {}, but {} is {}",
                status.name(),
                task.lifecycle(),
                task.state.name()
            )
        }
    };
    let violation =
        Violation::new(Rule::TaskStatusMissing, Level::Confirmed, Subject::sender_of(call), message);
    Some(
        violation
            .call(call)
            .seen(call)
            .house_rule_if(true, "every memory write must carry its task's status"),
    )
}

/// The task that the sender last served in the call's trace, if that had ended and nothing has followed it.
fn ended_task<'a>(world: &'a World, call: &Call) -> Option<&'a Task> {
    let (trace, sender) = (call.request.traces().next()?, world.sender(call)?);
    let task = world.tasks.get(world.trace_use(sender.id, trace)?.task?)?;
    (task.state.is_terminal() && task.since < call.began && !world.serving(sender).has(trace)).then_some(task)
}
