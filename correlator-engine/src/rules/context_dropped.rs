use super::{Account, Case, Charge, Claimed, Rule, Subject, Text};
use crate::{
    model::{Call, Process, Work},
    record::Level,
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

pub fn sent(case: &mut Case, call: &Call) -> Option<Claimed> {
    let sender = case.world.sender(call).filter(|sender| call.is_operation() && sender.serving.is_busy())?;
    let is_bare = call.request.context().is_none();
    let relayed =
        if is_bare && !sender.had_recent_gap(case.world.now) { relayed(sender, call) } else { None };
    let is_unexplained = || {
        let is_unknown = |trace| {
            let used = case.world.trace_use(sender.id, trace);
            used.is_none_or(|used| used.received == 0 && !used.began_idle)
                && sender.environment().is_none_or(|given| given.trace() != Some(trace))
        };
        let mut traces = call.request.traces().peekable();
        sender.serving.is_all_traced()
            && sender.is_fully_seen(case.world.now)
            && (is_bare || (traces.peek().is_some() && traces.all(is_unknown)))
    };
    if relayed.is_none() && !is_unexplained() {
        return None;
    }
    let level = if relayed.is_some() { Level::Confirmed } else { Level::Suspected };
    let charge = Charge::new(Rule::ContextDropped, level, Subject::Process(sender.id));
    case.charge(charge.call(call).intended(relayed.or(sender.serving.only()).and_then(Work::parent)), || {
        let message = match (relayed, is_bare) {
            (Some(_), _) => "a traced call is passed on without its context",
            (None, true) => "a call has no context, though every request being served has one",
            (None, false) => "a call starts a new trace, though every request being served has one",
        };
        Account::new(message)
            .serving(relayed.or_else(|| sender.serving.all().rev().find(|work| !work.is_minor)))
            .seen(call)
            .doubt(relayed.is_none(), "the trace is restarted on purpose, or the call is a background job's")
    })
}

/// The traced request that the call passes on, unless an untraced one explains it as well.
fn relayed<'a>(sender: &'a Process, call: &Call) -> Option<&'a Work> {
    let mut identical = sender.serving.all().filter(|work| call.request.relays(&work.request));
    identical.next().filter(|first| first.parent().is_some() && identical.all(|work| work.parent().is_some()))
}
