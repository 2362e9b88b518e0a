use super::{
    case::Case,
    text::Text,
    values::named,
    violation::{Subject, Violation},
};
use crate::{
    model::Call,
    record::{Rule, phrase},
    wire::TaskState,
};

pub const TEXT: Text = Text {
    summary: "a task is resumed with the same context as an earlier turn",
    help: "start a new span for the message that resumes the task, or send a resume_nonce",
    example: "",
    finds: "Suspected: an interrupted task resumes with the trace id and parent id of an earlier turn, and no \
        `resume_nonce`. Under `--strict` this is confirmed, also for an MCP call that is repeated with its input.",
    matters: "Both turns hang under one parent, so the pause is invisible and the turns cannot be told apart.",
    fix: "Inject the context when the message is sent, instead of storing headers with the task. If the context \
        must be stored, send a `resume_nonce` in `metadata` or `baggage`.",
    legitimate: "One span may enclose the whole conversation. A fresh parent id, a retry with the same `messageId`, \
        and a gateway that passes the message on are not reported.",
};

pub fn check<'a>(case: &Case<'a>, call: &'a Call) -> Option<Violation<'a>> {
    let world = case.world;
    let task = world.tasks.get(call.task?).filter(|task| task.state == TaskState::Interrupted)?;
    let (parent, context) = call.request.carriers().next()?;
    let is_retry = task.turns.iter().any(|turn| turn.is_retried_by(&call.request));
    // An MCP client repeats a call inside the span of the first attempt, as one call.
    let is_excused =
        task.id.is_none() || world.sender(call).is_some_and(|sender| world.serving(sender).passes_on(parent));
    if call.request.has_resume_nonce || is_retry || (is_excused && !case.strict) {
        return None;
    }
    let earlier = task.turns.iter().find(|turn| turn.request.carriers().any(|(own, _)| own == parent))?;
    let message = phrase!("{} is resumed with the same context as an earlier turn", task.lifecycle());
    let violation = Violation::new(
        Rule::ResumeWithoutChildId,
        case.suspected_unless_strict(),
        Subject::Task(task.key),
        message,
    )
    .call(call)
    .lifecycle(task.lifecycle())
    .carried("earlier", named(earlier.call, &earlier.request), Some(context))
    .seen(call)
    .house_rule_if(case.strict, "a resumed task must have a new parent id")
    .doubt("one span encloses both turns; a span for each message would settle it");
    Some(violation)
}
