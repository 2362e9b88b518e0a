//! A trace that is restarted on purpose links to the one before. That clears a `context_dropped`, but comes after it.

use smallvec::SmallVec;

use crate::{
    model::{Call, ProcessId},
    record::{Level, Rule},
    rules::{
        case::{Case, MAX_EVIDENCE},
        violation::{Subject, Violation},
    },
    table::{Handle, Ledger, Table, push_recent},
    wire::{Span, TraceId},
};

const MAX_CALLS: usize = 256;

/// A trace that a process began while it served others, and its calls so far.
struct Restart {
    process: ProcessId,
    calls: SmallVec<[Handle<Call>; 1]>,
}

pub struct Restarts {
    traces: Table<TraceId, Restart>,
    /// The processes that have linked a restart. Their calls wait for their spans, or each would raise a brief alarm.
    linking: Table<ProcessId, ()>,
}

impl Restarts {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            traces: Table::new(ledger.recent("restarted traces", MAX_EVIDENCE)),
            linking: Table::new(ledger.recent("linking processes", MAX_EVIDENCE)),
        }
    }

    /// Notes a call in a new trace, and says whether to suspect it now.
    pub fn is_suspect(&mut self, call: &Call) -> bool {
        let Some((process, trace)) = call.sender.zip(call.request.traces().next()) else { return true };
        let restart = self.traces.touch_or_insert_with(trace, || Restart { process, calls: SmallVec::new() });
        push_recent(&mut restart.calls, MAX_CALLS, call.handle);
        self.linking.touch(&process).is_none()
    }

    pub fn span_arrived(&mut self, case: &mut Case, span: &Span) {
        let (world, trace) = (case.world, span.id.trace);
        let process = self.traces.get(&trace).map(|it| it.process).or_else(|| Some(world.exporter(span)?.id));
        let Some(process) = process.filter(|_| span.parent.is_none() || !span.links.is_empty()) else {
            return;
        };
        let was_received = |trace| world.trace_use(process, trace).is_some_and(|used| used.has_received());
        let is_linked = span.links.iter().any(|link| link.trace != trace && was_received(link.trace));
        if is_linked {
            self.linking.insert(process, ());
        } else if span.parent.is_some() || span.has_unknown_links || self.linking.get(&process).is_none() {
            return;
        }
        let calls = self.traces.remove(&trace).into_iter().flat_map(|restart| restart.calls);
        for call in calls.filter_map(|call| world.calls.get(call)) {
            let subject = Subject::Process(process);
            match (is_linked, case.findings.has_violated(call, Rule::ContextDropped)) {
                (true, true) => case.findings.clear(call, Rule::ContextDropped, subject),
                (false, false) => {
                    let message =
                        "a call starts a new trace, which does not link to that of a request being served";
                    let violation = Violation::new(Rule::ContextDropped, Level::Suspected, subject, message)
                        .call(call)
                        .fact("root", span)
                        .seen(call)
                        .doubt("the call is a background job's");
                    case.findings.report(world, violation);
                }
                _ => {}
            }
        }
    }
}
