use std::time::Duration;

use super::{
    case::Case,
    spans::restarts::Restarts,
    text::Text,
    violation::{Subject, Violation},
};
use crate::{
    model::{Call, Process, Timing, Work, World},
    record::{Level, Rule},
    table::{Attached, Handle},
    wire::Digest,
};

pub const TEXT: Text = Text {
    summary: "a call lacks the context of the request or job that it is made for",
    help: "extract the context of each request, and inject it into the calls made for that request",
    example: "An agent receives a traced request, and runs the tool call for it in a thread pool. The pool's \
        thread has no current context, so the call goes out with no `traceparent`, or starts a new trace. \
        The user's trace ends at the agent.",
    finds: "A process works on a traced job (an incoming request, or a script's conversation with a model), \
        and makes a call for that job outside the job's trace.\n\n\
        Confirmed in any of these cases:\n\n\
        - The call's content shows which job caused it. That job has a trace, and the call has no context.\n\
        - The content shows the job, the job's calls each start a trace of their own, and no span links \
        those traces to another.\n\
        - A gateway forwards a traced operation with no context, while it is serving no identical untraced \
        operation. A forwarded operation is recognised by its `messageId`, or by its tool and arguments, \
        with or without a gateway's prefix on the tool name. A forwarded tool call is confirmed once the \
        gateway has answered the incoming call, if it answered as soon as the server did and made no other \
        call to that server.\n\n\
        Suspected in any of these cases:\n\n\
        - All the calls of a traced job share one new trace.\n\
        - The content does not show the job, but the process is serving at least one request and all of its \
        requests are traced. The operation has no context, or is in a trace that the process never \
        received.\n\
        - A client sends a server a context with some calls, but sends none with a call that has its own \
        span or a traced cause.\n\
        - Calls have root spans of their own while a job's root span is running in the same process. They \
        neither occur between the jobs nor follow a timer.\n\n\
        A plain HTTP or gRPC request to an API or a model is judged too, if it has a context. It is \
        suspected when it is sent for a traced request, in a trace that the process never received. It is \
        confirmed on the same evidence as an operation.",
    matters: "The trace ends at this process. Whatever happens downstream shows up as unrelated traces, or \
        not at all.",
    fix: "Make the job's context current wherever its calls are made, and inject that context into every \
        call, including a call that has no `_meta` yet. These are the usual places to check:\n\n\
        - A thread pool does not carry the context along. Capture the context when you submit the work, and \
        restore it in the worker. In Python, use `asyncio.to_thread`, or submit \
        `contextvars.copy_context().run`.\n\
        - An instrumented HTTP client starts a new trace if no span is current where it sends, as in an \
        SDK's background task. Put the job's context into `_meta` instead.\n\
        - A gateway must copy `_meta` and the `traceparent` and `tracestate` headers to the upstream call. \
        Rebuilding the request from its name and arguments loses them.\n\
        - Some MCP SDKs inject nothing by themselves, so you must add the context to `_meta`. \
        docs/advisories.md lists them.",
    legitimate: "Three correct programs look the same, and stay suspected:\n\n\
        - A service restarts the trace on purpose at a trust boundary. The finding is withdrawn when a span \
        of the new trace links to the old trace.\n\
        - A background job begins while a request is being served.\n\
        - A telemetry client's own requests are traced.\n\n\
        A process that has no job, or that continues a trace which it started itself, is not reported. \
        Neither is a plain HTTP request with no context, since a third party need not be sent a context.",
};

/// A gateway passes a reply on within this time.
const PROMPT: Duration = Duration::from_millis(100);
const PASSED_ON: &str = "a traced call is passed on without its context";

/// For a traced request, a call with no context that looks like it passed on.
#[derive(Default)]
pub struct Drops(Attached<Work, Handle<Call>>);

impl Drops {
    pub fn check<'a>(
        &mut self,
        case: &Case<'a>,
        call: &'a Call,
        restarts: &mut Restarts,
    ) -> Option<Violation<'a>> {
        let sender = case.world.sender(call).filter(|sender| call.is_operation() && sender.is_busy())?;
        if case.world.is_explained(call) {
            return None;
        }
        let (serving, is_bare) = (case.world.serving(sender), call.request.is_bare());
        let relayed = if is_bare { relayed(case.world, sender, call) } else { None };
        let message = match relayed {
            Some(_) => PASSED_ON,
            None if !serving.is_all_traced() || !sender.is_fully_seen(case.world.now) => return None,
            None if is_bare => "a call has no context, though every request being served has one",
            None if starts_trace(case.world, sender, call) && restarts.is_suspect(call) => {
                "a call starts a new trace, though every request being served has one"
            }
            None => return None,
        };
        // Only a message id is unique. A call of the process's own can have the same tool and arguments.
        let subject = Subject::Process(sender.id);
        let has_dropped_before = case.findings.level(Rule::ContextDropped, subject) == Some(Level::Confirmed);
        let is_certain = relayed.is_some() && (call.request.message_id.is_some() || has_dropped_before);
        if let Some(work) = relayed.filter(|_| !is_certain) {
            self.0.insert(work.handle, call.handle);
        }
        let violation =
            Violation::new(Rule::ContextDropped, Level::confirmed_if(is_certain), subject, message)
                .call(call)
                .intended(relayed.or(serving.only()).and_then(Work::parent))
                .serving(relayed.or(serving.latest_first().next()))
                .seen(call)
                .doubt(match relayed {
                    Some(_) => "this is a call of the process's own, which only looks alike",
                    None => "the trace is restarted on purpose, or the call is a background job's",
                });
        Some(violation)
    }

    pub fn served<'a>(
        &mut self,
        case: &Case<'a>,
        process: &'a Process,
        work: &Work,
    ) -> Option<Violation<'a>> {
        let call = case.world.calls.get(self.0.take(work.handle)?)?;
        let has_arguments = call.request.content != Digest::default();
        let timing = Timing::of(work.began, case.world.now, [call])?;
        let has_waited = timing.is_tied() || (has_arguments && timing.ends_within(PROMPT));
        if work.was_passed_on || work.has_reached(call.server) || !has_waited {
            return None;
        }
        let violation =
            Violation::new(Rule::ContextDropped, Level::Confirmed, Subject::Process(process.id), PASSED_ON);
        Some(
            violation
                .process(Some(process))
                .about(call)
                .intended(work.parent())
                .serving(Some(work))
                .seen(call),
        )
    }
}

/// The traced request that the call passes on, unless an untraced one explains it as well.
fn relayed<'a>(world: &'a World, sender: &'a Process, call: &Call) -> Option<&'a Work> {
    let serving = world.serving(sender);
    if sender.had_recent_gap(world.now) || serving.relayed_by(&call.request, false).next().is_some() {
        return None;
    }
    serving
        .relayed_by(&call.request, true)
        .find(|work| !work.was_passed_on || call.request.message_id.is_some())
}

/// The call's traces were neither given to its sender, nor begun by it while it was idle.
fn starts_trace(world: &World, sender: &Process, call: &Call) -> bool {
    let is_new = |trace| {
        world.trace_use(sender.id, trace).is_none_or(|used| !used.has_received() && !used.began_idle)
            && !world.has_forgotten(sender.id, trace)
            && sender.environment_in(trace).is_none()
    };
    call.request.traces().next().is_some() && call.request.traces().all(is_new)
}
