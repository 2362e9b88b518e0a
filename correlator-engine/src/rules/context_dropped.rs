use super::{
    case::Case,
    text::Text,
    violation::{Subject, Violation},
};
use crate::{
    model::{Call, Process, Work, World},
    record::{Level, Rule},
};

pub const TEXT: Text = Text {
    summary: "a process serves a traced request and calls on without its context",
    help: "extract the context of each request, and inject it into the calls made for that request",
    finds: "Suspected: a process that is serving at least one request, all of them traced, sends an operation with \
        no context, or in a trace that it never received.\n\nConfirmed: the operation is an inbound one passed on \
        (the same `messageId`, or the same tool and arguments, also without a gateway's prefix) with no context, \
        and no untraced identical call is being served.",
    matters: "The trace ends at this process. What happens beyond it shows up as unrelated traces, or not at all.",
    fix: "A gateway must copy `_meta` and the two headers to the upstream call; rebuilding the request from its name \
        and arguments loses them. Python's `mcp` 1.x and the TypeScript SDK inject nothing by themselves, so add \
        the context to `_meta` or instrument them.",
    legitimate: "A deliberate restart at a trust boundary, and a background job that begins while a request is \
        served, look the same and stay suspected. A process that serves nothing, or that goes on with a trace of \
        its own, is not reported.",
};

pub fn check<'a>(case: &Case<'a>, call: &'a Call) -> Option<Violation<'a>> {
    let sender = case.world.sender(call).filter(|sender| call.is_operation() && sender.is_busy())?;
    let (serving, is_bare) = (case.world.serving(sender), call.request.context().is_none());
    let relayed = if is_bare { relayed(case.world, sender, call) } else { None };
    let message = match relayed {
        Some(_) => "a traced call is passed on without its context",
        None if !serving.is_all_traced() || !sender.is_fully_seen(case.world.now) => return None,
        None if is_bare => "a call has no context, though every request being served has one",
        None if starts_trace(case.world, sender, call) => {
            "a call starts a new trace, though every request being served has one"
        }
        None => return None,
    };
    let level = Level::confirmed_if(relayed.is_some());
    let violation = Violation::new(Rule::ContextDropped, level, Subject::Process(sender.id), message)
        .call(call)
        .intended(relayed.or(serving.only()).and_then(Work::parent))
        .serving(relayed.or(serving.latest_first().next()))
        .seen(call)
        .doubt("the trace is restarted on purpose, or the call is a background job's");
    Some(violation)
}

/// The traced request that the call passes on, unless an untraced one explains it as well.
fn relayed<'a>(world: &'a World, sender: &'a Process, call: &Call) -> Option<&'a Work> {
    let serving = world.serving(sender);
    if sender.had_recent_gap(world.now) || serving.relayed_by(&call.request, false).is_some() {
        return None;
    }
    serving.relayed_by(&call.request, true)
}

/// The call's traces were neither given to its sender, nor begun by it while it was idle.
fn starts_trace(world: &World, sender: &Process, call: &Call) -> bool {
    let is_new = |trace| {
        world.trace_use(sender.id, trace).is_none_or(|used| used.received == 0 && !used.began_idle)
            && !world.has_forgotten(sender.id, trace)
            && sender.environment_in(trace).is_none()
    };
    call.request.traces().next().is_some() && call.request.traces().all(is_new)
}
