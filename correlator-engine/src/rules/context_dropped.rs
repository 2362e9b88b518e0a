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
    example: "",
    finds: "Confirmed: content shows which job caused an operation, and the operation has no context though \
        that job has a trace. Or the job's calls start traces of their own, and no span links those to \
        another. The job may be a script's conversation with a model.\n\nSuspected: all of a traced job's \
        calls share one new trace. Or content says nothing, and a process that is serving at least one \
        request, all of them traced, sends an operation with no context, or in a trace that it never \
        received.\n\nAlso confirmed: the operation is an inbound one passed on (the same `messageId`, or the \
        same tool and arguments, also without a gateway's prefix) with no context, and no untraced identical \
        call is being served. A tool call is confirmed once the inbound one has been served with no other \
        call to that server, and was answered as soon as this one was.\n\nA plain HTTP or gRPC request to an \
        API or a model is judged too, if it has a context. It is suspected when a traced request sends it in \
        a trace that the process never received, and confirmed as an operation is.\n\nAlso suspected: a \
        client sends a server a context with some calls, and none with a call that has a span or a traced \
        cause. Or calls have root spans of their own while a job's root span is running in their process, \
        and neither come between its jobs nor follow a timer.",
    matters: "The trace ends at this process. What happens beyond it shows up as unrelated traces, or not at all.",
    fix: "An instrumented HTTP client starts a new trace when no span is current where it sends, as in the \
        background task of Python's `mcp` 1.x. Put the job's context in `_meta` there. A thread pool does \
        not carry the context along: in Python, use `asyncio.to_thread`, or submit \
        `contextvars.copy_context().run`. Inject into every call, also into one that has no `_meta` yet. A \
        gateway must copy `_meta` and the two headers to the upstream call; rebuilding the request from its \
        name and arguments loses them. Python's `mcp` 1.x and the TypeScript SDK inject nothing by \
        themselves, so add the context to `_meta` or instrument them.",
    legitimate: "A deliberate restart at a trust boundary, and a background job that begins while a request \
        is served, look the same and stay suspected. So does a client of telemetry whose own requests are \
        traced. A restart is withdrawn when a span of the new trace links to the old one. A process that has \
        no job, or that goes on with a trace of its own, is not reported. Neither is a plain request with no \
        context, since a third party is owed none.",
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
