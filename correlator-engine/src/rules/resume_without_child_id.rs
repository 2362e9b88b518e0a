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
    example: "A client starts an A2A task, and stores the request's headers with it. The task asks for \
        input, and an hour later the client sends the answer with the stored `traceparent`. Both turns \
        appear under the same parent span, which ended an hour ago.",
    finds: "Suspected when the message that resumes an interrupted task has the same trace id and parent id \
        as an earlier turn, and has no `resume_nonce`.\n\n\
        `--strict` confirms this. It also applies the rule to an MCP call that is sent again with the input \
        that the server asked for.",
    matters: "Both turns have the same parent span, so the pause is invisible and the turns cannot be told \
        apart.",
    fix: "Start a span for each message, and inject its context when you send the message. Do not store \
        headers with the task. If you must reuse a stored context, send a `resume_nonce` in `metadata` or \
        `baggage`.",
    legitimate: "One span may enclose the whole conversation, which is why the finding is only suspected. A \
        message with a new parent id, a retry with the same `messageId`, and a gateway that forwards the \
        message are not reported.",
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
