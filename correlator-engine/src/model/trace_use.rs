//! What one process has received and sent in one trace.

use std::rc::Rc;

use smallvec::SmallVec;

use super::{Call, TaskKey, step::SessionKey};
use crate::{
    table::push_recent,
    wire::{CallId, Context, Digest, SpanId, Transport},
};

const MAX_PARENTS: usize = 64;
const MAX_BORROWED: usize = 8;

#[derive(Default)]
pub struct TraceUse {
    /// Requests of any kind that it has read in the trace, and how many of them it served.
    pub received: u32,
    pub served: u32,
    pub received_with_state: bool,
    pub received_without_state: bool,
    /// It sent in the trace before it received in it.
    pub is_origin: bool,
    /// It did so while it was serving nothing, so the trace is of work of its own.
    pub began_idle: bool,
    pub sent_while_idle: bool,
    pub sent: u32,
    pub last_operation: Option<CallId>,
    /// Two of its requests had one parent id.
    pub has_shared_parent: bool,
    /// How many tasks it has served in the trace, and the latest.
    pub tasks: u32,
    pub task: Option<TaskKey>,
    pub stateful: Option<Box<Stateful>>,
    /// It sent with and without a `tracestate` side by side, so an absence is not news.
    pub is_mixed: bool,
    parents: SmallVec<[SpanId; 2]>,
    /// The latest parent ids that it read.
    pub(super) borrowed: SmallVec<[SpanId; 2]>,
}

/// Its latest operation that had a `tracestate`.
pub struct Stateful {
    pub context: Rc<Context>,
    pub transport: Transport,
    pub server: Digest,
    pub(super) session: SessionKey,
}

impl TraceUse {
    pub(super) fn note_received(&mut self, span: SpanId, context: &Context) {
        if !self.borrowed.contains(&span) {
            push_recent(&mut self.borrowed, MAX_BORROWED, span);
        }
        self.received = self.received.saturating_add(1);
        self.received_with_state |= context.has_state();
        self.received_without_state |= !context.has_state();
    }

    pub(super) fn note_sent(&mut self, call: &Call, is_idle: bool) {
        self.is_origin |= self.received == 0;
        self.began_idle |= is_idle && self.received == 0;
        self.sent = self.sent.saturating_add(1);
        if call.is_operation() {
            self.sent_while_idle |= is_idle;
            self.last_operation = Some(call.id);
        }
    }

    pub(super) fn note_parent(&mut self, span: SpanId) {
        if !self.has_shared_parent {
            self.has_shared_parent = self.parents.contains(&span);
            push_recent(&mut self.parents, MAX_PARENTS, span);
        }
    }

    pub(super) fn note_state(&mut self, call: &Call, context: &Rc<Context>, follows_reconnect: bool) {
        if context.has_state() {
            let (transport, server, session) = (call.transport, call.server, call.session);
            self.stateful = Some(Stateful { context: context.clone(), transport, server, session }.into());
        } else if !follows_reconnect {
            self.is_mixed = true;
        }
    }
}
