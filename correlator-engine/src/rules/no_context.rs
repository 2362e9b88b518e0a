use std::hash::BuildHasher;

use smallvec::SmallVec;

use super::{
    case::{Case, MAX_EVIDENCE},
    text::Text,
    violation::{Subject, Violation},
};
use crate::{
    model::Call,
    record::{Level, Rule},
    table::{Handle, Ledger, Table, push_recent},
    wire::{Context, Direction, HostPid, Parent, Role, Span, SpanKind},
};

pub const TEXT: Text = Text {
    summary: "a client sends a server no trace context at all",
    help: "inject the current context into each call: into _meta for MCP, and into the HTTP headers for A2A",
    example: "An agent records spans, but its MCP client is not instrumented. None of its tool calls has a \
        `traceparent`, either in `_meta` or in a header. The tool server's spans never appear in the agent's \
        traces.",
    finds: "A notice, given once for each pair of client and server, when none of the client's operations \
        carries a context in any format.\n\n\
        The notice is withdrawn if a later operation does carry a context. Earlier calls that had a span or \
        a traced cause, and still carried no context, are then reported as a suspected `context_dropped`.",
    matters: "The server's work is in none of the client's traces, and the other rules cannot judge the \
        context of these calls.",
    fix: "For MCP, inject the current context into each call's `params._meta`, as `traceparent` and \
        `tracestate`, at the place where you make the call. This is safe with every SDK and transport. Some \
        SDKs do it for you once an OpenTelemetry SDK is set up, as Python's `mcp` 2.x does.\n\n\
        Do not rely on instrumenting the HTTP client underneath an MCP SDK. An SDK may send every request \
        from one background task, so that the header always has the context in which the session was opened. \
        Python's `mcp` 1.x does this with an instrumented `httpx` (see docs/advisories.md).\n\n\
        For A2A, instrument the HTTP client.",
    legitimate: "Trace context is optional in both protocols, and a client may withhold it from a server \
        that it does not trust.",
};

/// How many bare calls of one pair wait for a sign that its client does not withhold its context on purpose.
const MAX_WAITING: usize = 32;

/// A bare call that was made in a trace: with its own span, or else with the trace of its cause.
type Owed = (Handle<Call>, Parent);

/// The pairs of a client and a server between which a context has passed.
pub struct TracedPairs {
    /// By their hash, since each stdio session makes one.
    pairs: Table<u64, ()>,
    waiting: Table<u64, SmallVec<[Owed; 1]>>,
    /// The processes that have sent a bare operation.
    senders: Table<HostPid, ()>,
    hasher: foldhash::quality::RandomState,
}

impl TracedPairs {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            pairs: Table::new(ledger.recent("traced pairs", 2 * MAX_EVIDENCE)),
            waiting: Table::new(ledger.recent("untraced pairs", MAX_EVIDENCE / 4)),
            senders: Table::new(ledger.recent("untraced clients", MAX_EVIDENCE)),
            hasher: Default::default(),
        }
    }

    pub fn check<'a>(&self, call: &'a Call) -> Option<Violation<'a>> {
        let pair = Subject::Pair(call.sender, call.server);
        if call.direction == Direction::ToClient
            || call.request.context().is_some()
            || self.pairs.get(&self.hasher.hash_one(pair)).is_some()
        {
            return None;
        }
        let message = "a client's calls to a server carry no trace context";
        Some(Violation::new(Rule::NoContext, Level::Notice, pair, message).call(call).fact("first", call))
    }

    pub fn note(&mut self, case: &mut Case, call: &Call) {
        let (world, pair) = (case.world, Subject::Pair(call.sender, call.server));
        let key = self.hasher.hash_one(pair);
        if call.direction == Direction::ToClient {
            return;
        }
        if call.request.is_bare() {
            call.sender.into_iter().for_each(|sender| self.senders.insert(sender.pid, ()));
            let job = world.causes.job_of(call).filter(|job| job.ended.is_none());
            if let Some(parent) = job.and_then(|job| world.causes.likely_trace_of(job)) {
                self.owe(case, call, parent);
            }
        } else if self.pairs.touch(&key).is_none() {
            self.pairs.insert(key, ());
            case.findings.withdraw(Rule::NoContext, pair);
            for (call, parent) in self.waiting.remove(&key).unwrap_or_default() {
                world.calls.get(call).into_iter().for_each(|call| report_bare(case, call, parent));
            }
        }
    }

    pub fn span_arrived(&mut self, case: &mut Case, span: &Span) {
        let is_of_call = match span.kind {
            SpanKind::Client => span.role().is_none_or(|role| role == Role::Operation),
            SpanKind::Other => span.labels().runs_tool && span.labels().tool.is_some(),
            SpanKind::Server => false,
        };
        if is_of_call
            && span.exporter.is_some_and(|exporter| self.senders.get(&exporter).is_some())
            && let Some(call) = case.world.call_sent_in(span)
            && call.direction == Direction::ToServer
            && call.request.is_bare()
            && !call.request.has_unknown_headers
            // It may be that of another request, which has carried its id.
            && case.world.calls_carrying(span.id).next().is_none()
        {
            self.owe(case, call, span.id);
        }
    }

    fn owe(&mut self, case: &mut Case, call: &Call, parent: Parent) {
        let key = self.hasher.hash_one(Subject::Pair(call.sender, call.server));
        if self.pairs.touch(&key).is_some() {
            report_bare(case, call, parent);
        } else {
            push_recent(self.waiting.touch_or_default(key), MAX_WAITING, (call.handle, parent));
        }
    }
}

/// Its client sends that server a context with other calls, so this one has lost its own.
fn report_bare(case: &mut Case, call: &Call, parent: Parent) {
    if case.findings.is_suspect(call) {
        return;
    }
    let message = "some of a client's calls to a server carry no context, though they are made in a trace";
    let violation = Violation::new(Rule::ContextDropped, Level::Suspected, Subject::sender_of(call), message)
        .call(call)
        .intended(Some(parent))
        .fact("made in", &Context::of(parent))
        .seen(call)
        .doubt("the context is withheld from these calls on purpose");
    case.findings.report(case.world, violation);
}
