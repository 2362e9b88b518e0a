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
    help: "inject the current context into each call when it is sent, and keep none with the session",
    example: "At start-up, an agent opens an MCP session and injects the current context into the session's \
        HTTP headers, once. It then serves many users over that session. Every tool call carries the \
        start-up `traceparent`, so no user's trace shows a tool call.",
    finds: "Calls for later jobs stay in the trace of the request that opened their session (`initialize` or \
        `server/discover`). A job is an incoming request, or a script's conversation with a model.\n\n\
        If a call's content shows which job caused it, that decides, even under load and after attaching to \
        a running process. The finding is confirmed if the call is in the opening trace instead of its job's \
        trace, or if the calls of different jobs stay in one trace that belongs to none of them. A call in \
        its own job's trace is not reported.\n\n\
        If the content does not show the job, the finding is suspected in either of these cases:\n\n\
        - An operation repeats both the trace id and the parent id of the opening request.\n\
        - An operation is stale: it keeps the opening trace id while its process is serving requests, none \
        of them in that trace. If no traced opening request was seen, this check uses the session's first \
        traced operation instead.\n\n\
        Operations that keep the opening trace id, even with a new parent id each time, are confirmed by any \
        one of these further signs:\n\n\
        - The other carrier moves on. The header stays in the opening trace while `_meta` shows two or more \
        other traces, or the reverse. A header that moves on counts only if it is in the trace of a request \
        that the process received. It also counts if it matched `_meta` on the opening request, and now \
        comes from the opening thread or has a trace that was used before.\n\
        - The stale calls follow the requests. Two or more consecutive requests have stale calls, each \
        request is served alone in its own trace, and the process sends that server nothing in those \
        traces.\n\
        - Exported spans show that the repeated parent id is the span of the opening request itself. If it \
        proves to be the span of the only job that was running, the finding is withdrawn.\n\n\
        Calls count as following the requests if the requests do little but wait for them, begin or end with \
        them, make several at the same points, or send them from the thread that read the request, or if \
        long idle periods have no calls. Weaker signs need more requests. This evidence cannot confirm the \
        finding if an operation was sent while the process was idle, if an operation outlasted its request, \
        or if correlator attached after the process had started.\n\n\
        If the process exports spans, its root spans count as requests, with these exceptions:\n\n\
        - They do not count if the process sends one call outside them for every four inside, as a long job \
        does beside a heartbeat.\n\
        - They cannot confirm the finding if they make calls in their own traces, or if one of them was \
        running when the session was opened. This exception ends once the root span in which the session was \
        opened is known to have ended.\n\n\
        `--strict` confirms any repeat of the opening context, and any two operations that share a parent \
        id.",
    matters: "The calls of every job pile up in the start-up trace, and the jobs' own traces show no calls. \
        All these traces are well formed, so no backend complains. The sampling decision of the start-up \
        trace also applies to every call.",
    fix: "Inject the current context into each call's `_meta` when you make the call. Do not put a context \
        into the session's default headers.\n\n\
        An SDK may send every POST from one background task, which keeps the context in which the session \
        was opened. An instrumented HTTP client then writes that old context into each header. Upgrade such \
        an SDK, or use `_meta` and leave its HTTP client uninstrumented. docs/advisories.md lists the \
        affected versions.",
    legitimate: "These correct programs stay suspected:\n\n\
        - One span encloses both the opening request and the calls.\n\
        - Background work continues after its request was answered.\n\
        - A background job runs beside requests that leave the process no idle time.\n\n\
        These correct programs are not reported:\n\n\
        - One long job gives each call a new parent id.\n\
        - Calls share the span of their own job.\n\
        - Each task or job has its own session.\n\
        - An HTTP client starts a new trace for each request.\n\
        - A gateway forwards the contexts that it receives.",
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
