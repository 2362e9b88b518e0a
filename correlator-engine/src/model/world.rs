//! The state that the rules ask about.

use super::causes::state::Causes;
use super::delegation::errand::Errands;
use super::state::{
    call::{Call, Calls},
    directory::Directory,
    forest::Forest,
    history::History,
    process::{Process, ProcessId, Processes},
    serving::{Serving, Works},
    session::{Session, Sessions},
    succession::Succession,
    task::Tasks,
    test_log::TestLog,
    traces::{Stateful, TraceUse, Traces},
};
use crate::{
    table::Ledger,
    wire::{Clocks, Host, Time, TraceId, Transport},
};

pub struct World {
    /// The time of the step that is being judged.
    pub now: Time,
    pub calls: Calls,
    pub history: History,
    pub processes: Processes,
    pub sessions: Sessions,
    pub tasks: Tasks,
    pub forest: Forest,
    pub causes: Causes,
    pub errands: Errands,
    pub directory: Directory,
    pub tests: TestLog,
    pub clocks: Clocks,
    pub(super) traces: Traces,
    pub(super) works: Works,
    pub(super) succession: Succession,
    pub(super) last_host: Host,
}

impl World {
    pub(super) fn new(ledger: &mut Ledger, keeps_roots: bool) -> Self {
        Self {
            now: Time::default(),
            calls: Calls::new(ledger),
            history: History::new(ledger),
            processes: Processes::new(ledger),
            sessions: Sessions::new(ledger),
            tasks: Tasks::new(ledger),
            forest: Forest::new(ledger, keeps_roots),
            causes: Causes::new(ledger),
            errands: Errands::new(ledger),
            directory: Directory::new(ledger),
            tests: TestLog::new(ledger),
            clocks: Clocks::default(),
            traces: Traces::new(ledger),
            works: Works::new(ledger),
            succession: Succession::new(ledger),
            last_host: Host::default(),
        }
    }

    /// Absent if the sender is not observed, or has exited.
    pub fn sender(&self, call: &Call) -> Option<&Process> {
        self.processes.get(call.sender?)
    }

    /// Plain HTTP has none.
    pub fn session(&self, call: &Call) -> Option<&Session> {
        self.sessions.get(call.session?)
    }

    /// The requests and turns that a process is serving.
    pub fn serving<'a>(&'a self, process: &'a Process) -> Serving<'a> {
        self.works.of(process)
    }

    /// What a process has received and sent in a trace. See also [`Self::has_forgotten`].
    pub fn trace_use(&self, process: ProcessId, trace: TraceId) -> Option<&TraceUse> {
        self.traces.get(process, trace)
    }

    /// Whether earlier use of the trace may have aged out, so that what [`Self::trace_use`] lacks proves nothing.
    pub fn has_forgotten(&self, process: ProcessId, trace: TraceId) -> bool {
        self.traces.has_forgotten(process, trace)
    }

    /// What the sender last sent with a `tracestate` in this trace, on a session that this call's replaces.
    pub fn before_reconnect(&self, call: &Call, trace: TraceId) -> Option<&Stateful> {
        if self.sender(call)?.stateful.is_empty() {
            return None;
        }
        let before = self.trace_use(call.sender?, trace)?.stateful.as_deref()?;
        let is_same_server = before.server == call.server
            || (before.transport, call.transport) == (Transport::Stdio, Transport::Stdio);
        let has_ended = before.session != call.session && self.sessions.get(before.session?)?.ended.is_some();
        (is_same_server && has_ended).then_some(before)
    }
}
