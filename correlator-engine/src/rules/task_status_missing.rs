use super::{Account, Case, Charge, Claimed, Rule, Subject, Text, write_after_cancel::is_memory_write};
use crate::{model::Call, record::Level};

pub const TEXT: Text = Text {
    summary: "a memory write does not say what state its task is in (`--strict` only)",
    help: "send task_status in _meta or baggage with every memory write",
    finds: "Confirmed, under `--strict` only: a memory write carries no `task_status`, or not the terminal one once \
        its task has ended.",
    matters: "Without it, a reader cannot tell a finished result from a partial one.",
    fix: "Send the task's present state as `task_status` in `_meta` or `baggage`, and store it with the entry.",
    legitimate: "`task_status` is a house rule and in no specification, so nothing is reported without `--strict`.",
};

pub fn sent(case: &mut Case, call: &Call) -> Option<Claimed> {
    if !case.strict || !is_memory_write(call) || case.findings.is_charged(call.id, Rule::WriteAfterCancel) {
        return None;
    }
    let ended = call.request.traces().next().zip(case.world.sender(call)).and_then(|(trace, sender)| {
        let task = case.world.task(case.world.trace_use(sender.id, trace)?.task?)?;
        (task.state.is_terminal() && task.since < call.began && !sender.serving.has(trace)).then_some(task)
    });
    let message = match (call.request.task_status, ended) {
        (None, _) => "a memory write carries no task_status".into(),
        (Some(status), Some(task)) if status != task.state => {
            format!(
                "a memory write says that its task is {}, but {task} is {}",
                status.name(),
                task.state.name()
            )
        }
        _ => return None,
    };
    let charge = Charge::new(Rule::TaskStatusMissing, Level::Confirmed, Subject::sender_of(call));
    case.charge(charge.call(call), || {
        Account::new(message).seen(call).house_rule(true, "every memory write must carry its task's status")
    })
}
