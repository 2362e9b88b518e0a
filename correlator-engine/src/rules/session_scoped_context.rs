//! The evidence is weighed in [`super::bleed`]; this file adds the house rule on shared parents.

use super::{
    case::{Case, MAX_EVIDENCE},
    text::Text,
    violation::{Subject, Violation},
};
use crate::{
    model::Call,
    record::{Level, Lifecycle, Rule},
    table::{Ledger, Table},
    wire::{CallId, Direction, Parent, SessionId},
};

pub const TEXT: Text = Text {
    summary: "calls keep the context in which their session was opened",
    help: "inject the current context into each call; with Python's mcp over HTTP, upgrade from 1.x to 2.x",
    example: "",
    finds: "Confirmed: content shows which job caused an operation, and the operation is in the trace of its \
        session's opener and not in that job's. Or the calls of different jobs stay in one trace that is \
        none of theirs. This holds under load and after an attach. A call that content shows to be right is \
        not reported. The rest is for calls of which content says nothing.\n\nSuspected: an operation \
        repeats the trace id and parent id of its session's `initialize` or `server/discover`. Or it keeps \
        that trace id and is stale: its process is serving something, but nothing in that trace. Where no \
        traced opener was seen, the first traced operation stands in, for staleness only.\n\nConfirmed: \
        operations keep the opener's trace id, even with a fresh parent id each time, and there is a second \
        witness. One kind is their other carrier (`_meta` or the header), when it shows two or more other \
        traces. A header counts only if it is in the trace of a request that the process received, or agreed \
        with the opener's `_meta` and either comes from the opener's thread or has a trace that was used \
        before.\n\nThe other kind is two or more consecutive requests with stale calls, each served alone in \
        a trace of its own, while the process sends that server nothing in those traces. The requests must \
        be seen to bring the calls about. The signs are that they do little but wait for the calls, begin or \
        end with them, have several at the same places, or send them from the thread that read the request, \
        and that long idle times have none. Weak signs take more requests. An operation while idle, one that \
        outlasts its request, or an attach after the process started, keeps this kind suspected.\n\nWhere \
        the process exports spans, its root spans count as requests, unless it sends a call outside them for \
        every four inside, as a long job does beside a heartbeat. They are no witness if they make calls in \
        their own traces, or if one was running when the session was opened, until the root span in which \
        that happened is known to have ended. A repeated parent id is confirmed when it proves to be the \
        opener's own span, and withdrawn when it is the span of the one job that was running.\n\nUnder \
        `--strict`, repeating the opener's context is confirmed, and so are two operations with one parent \
        id.",
    matters: "Every job's calls pile up in the start-up trace, and the jobs' own traces show no calls. Both \
        are well formed, so no backend complains. The start-up trace's sampling decision also applies to all \
        of them.",
    fix: "Inject the context at each call, not once into the session's headers. Python's `mcp` 1.x sends \
        every POST from a task that holds the context in which the session was opened, so an instrumented \
        `httpx` reports that one; upgrade to 2.x, or put the context in `_meta` and leave that client's \
        `httpx` uninstrumented.",
    legitimate: "One span that encloses the opener and the calls, and background work after its request was \
        answered, stay suspected. So does a background job beside requests that leave no idle time. One long \
        job with fresh parent ids, calls that share their own job's span, a session for each task or job, an \
        HTTP client that starts a trace for each request, and a gateway that passes contexts on are not \
        reported.",
};

/// Under `--strict`, the first operation of each session with each parent.
pub struct Parents(Table<(SessionId, Direction, Parent), CallId>);

impl Parents {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self(Table::new(ledger.recent("parents", MAX_EVIDENCE)))
    }

    /// An earlier operation of the session that had this call's parent.
    pub fn first_with_parent(&mut self, case: &Case, call: &Call) -> Option<CallId> {
        if !case.strict {
            return None;
        }
        let (parent, _) = call.request.carriers().next()?;
        let session = case.world.session(call)?.id;
        let first = *self.0.touch_or_insert_with((session, call.direction, parent), || call.id);
        (first != call.id).then_some(first)
    }
}

pub const OWN_PARENT: &str = "each call must have a parent id of its own";

pub fn shares_parent<'a>(case: &Case<'a>, call: &'a Call, first: CallId) -> Option<Violation<'a>> {
    let (session, message) = (case.world.session(call)?, "two calls to one server share a parent id");
    let violation =
        Violation::new(Rule::SessionScopedContext, Level::Confirmed, Subject::Session(session.id), message)
            .call(call)
            .lifecycle(session.real_id().map(Lifecycle::Session))
            .carried("first", first, call.request.context())
            .seen(call)
            .house_rule_if(true, OWN_PARENT);
    Some(violation)
}
