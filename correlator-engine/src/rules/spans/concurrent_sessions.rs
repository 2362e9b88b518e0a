//! Sessions that were opened while a job in another trace was running. That is no start-up: the trace of such a
//! session is likely a job of its own, which runs beside the others.

use crate::{
    model::{Call, CallIndex, World},
    rules::case::MAX_EVIDENCE,
    table::{Handle, Ledger, Table},
    wire::{HostPid, SessionId, Span},
};

/// How many of the openers within one job are looked at. A job with more is long, and short ones tell as much.
const MAX_OPENERS: usize = 16;

pub struct ConcurrentSessions {
    /// By their sender.
    openers: CallIndex<Handle<Call>>,
    sessions: Table<SessionId, ()>,
}

impl ConcurrentSessions {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            openers: CallIndex::default(),
            sessions: Table::new(ledger.recent("concurrent sessions", MAX_EVIDENCE)),
        }
    }

    pub fn note_opener(&mut self, opener: &Call, sender: HostPid) {
        self.openers.insert(sender, opener, opener.handle);
    }

    pub fn note_job(&mut self, world: &World, process: HostPid, job: &Span) {
        self.openers.prune(world.history.start());
        let within = self.openers.get(process, job.start..=job.end).take(MAX_OPENERS);
        for opener in within.filter_map(|&opener| world.calls.get(opener)) {
            if let Some(session) = world.session(opener)
                && opener.request.traces().all(|trace| trace != job.id.trace)
            {
                self.sessions.insert(session.id, ());
            }
        }
    }

    pub fn has(&self, world: &World, call: &Call) -> bool {
        world.session(call).is_some_and(|session| self.sessions.get(&session.id).is_some())
    }
}
