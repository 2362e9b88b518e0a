use super::{
    case::Case,
    text::Text,
    violation::{Subject, Violation},
};
use crate::{
    model::{Call, Task, UNIQUE_ID},
    record::{Level, Rule, phrase},
    wire::TaskReport,
};

pub const TEXT: Text = Text {
    summary: "an A2A task is reported under two `contextId`s",
    help: "take the contextId of a follow-up from its task, and make a new one only for a new conversation",
    example: "An agent starts a task under the `contextId` `c1`, and asks the user for input. The user's \
        answer names only the `taskId`, and the agent generates the new `contextId` `c2` for it. The task \
        continues without the history that is stored under `c1`.",
    finds: "Confirmed when an agent reports a task with a different `contextId` than it first gave that \
        task, in a reply, an event or a push notification. correlator compares hashes of the ids, and does \
        not show the ids.",
    matters: "Agents keep history, memory and sessions by `contextId`. The follow-up runs without the \
        conversation so far, and its results are filed under another conversation.",
    fix: "When a message names only its `taskId`, A2A requires the agent to infer the `contextId` from the \
        task. Look the task up before you generate an id. A client can work around a faulty agent by sending \
        both ids.\n\n\
        docs/advisories.md lists the SDK versions that have this bug.",
    legitimate: "Never. A new task that merely reuses an earlier task's id is not reported. That happens \
        when a server numbers its tasks and is restarted.",
};

pub fn check<'a>(
    case: &Case<'a>,
    task: &Task,
    report: &TaskReport,
    call: Option<&'a Call>,
) -> Option<Violation<'a>> {
    let (first, told_by) = task.conversation?;
    if report.conversation()? == first
        || call.is_some_and(|call| task.may_be_namesake(call.id, &call.request))
    {
        return None;
    }
    // A short id that is asked about after its task has ended may have gone to a task that was not seen to begin.
    if task.state.is_terminal()
        && report.id.len() < UNIQUE_ID
        && call.is_none_or(|call| call.receiver.is_none())
    {
        return None;
    }
    let agent = call.map_or(task.worker, |call| call.receiver);
    let by_server = || Some(Subject::Pair(None, call?.server));
    let subject = agent.map(Subject::Process).or_else(by_server).unwrap_or(Subject::Task(task.key));
    let message = phrase!("{} is reported with another contextId than it began with", task.lifecycle());
    let violation = Violation::new(Rule::ContextIdChanged, Level::Confirmed, subject, message)
        .process(agent.and_then(|agent| case.world.processes.get(agent)))
        .optional_fact("first", told_by.map(|call| phrase!("in the reply to {}", call)));
    Some(match call {
        Some(call) => (violation.call(call).fact("another", phrase!("in the reply to {}", call)))
            .repeat_if(case.findings.has_violated(call, Rule::ContextIdChanged)),
        None => violation.fact("another", "in a push notification"),
    })
}
