//! Calls. Each stays in one slot from its first sighting until it ages out of the history.

use std::{hint::black_box, net::SocketAddr, rc::Rc, time::Duration};

use super::{
    process::ProcessId,
    session::{Session, SessionKey},
    task::TaskKey,
};
use crate::{
    record::Link,
    table::{Handle, Ledger, Slab},
    wire::{
        CallId, Clues, Digest, Direction, Failure, Host, Outcome, Pid, Protocol, Request, Role, Time,
        Transport,
    },
};

/// Above what the open calls, the held steps and the history can have between them.
const MAX_CALLS: usize = 1 << 18;
/// How many calls are worth [fetching](Calls::prefetch) at once.
pub const PREFETCHED: usize = 16;
/// No client gives up on a reply sooner.
pub const QUICKEST_TIMEOUT: Duration = Duration::from_millis(100);

pub struct Call {
    pub handle: Handle<Call>,
    pub id: CallId,
    pub request: Rc<Request>,
    pub protocol: Protocol,
    pub direction: Direction,
    pub transport: Transport,
    pub tls: bool,
    pub host: Host,
    pub server: Digest,
    /// Boxed, since it is large and a call over a pipe has none.
    pub(in crate::model) address: Option<Box<SocketAddr>>,
    /// When its first byte was seen.
    pub began: Time,
    /// Its place in the order in which calls are judged.
    pub opened: Time,
    pub written: Option<Write>,
    /// The thread that read it.
    pub read_by: Option<u32>,
    pub sender: Option<ProcessId>,
    pub receiver: Option<ProcessId>,
    /// The task that it starts, resumes or asks about, once that is known.
    pub task: Option<TaskKey>,
    /// An earlier call that is still open under the same id.
    pub duplicates: Option<Handle<Call>>,
    /// That call has been answered since, so it was not given up.
    pub duplicates_answered: bool,
    /// Present once it has ended.
    pub outcome: Option<Outcome>,
    /// It is in the trace of the one request that was being served, or that its thread had read.
    pub circumstance: Option<Link>,
    /// Of its sender.
    pub(in crate::model) clues: Option<Rc<Clues>>,
    pub(in crate::model) failure: Option<Failure>,
    pub(in crate::model) standing: Standing,
    pub(in crate::model) stage: Stage,
    pub(in crate::model) session_key: SessionKey,
    pub(in crate::model) session: Option<Handle<Session>>,
    pub(in crate::model) has_reported_task: bool,
    /// Its response is a 202 or a stream, so its work comes after that.
    pub(in crate::model) is_unfinished: bool,
    /// Or, of a plain request, among the legs that are kept.
    pub(in crate::model) is_in_history: bool,
    pub(in crate::model) is_errand: bool,
    /// Its response may mean that the server does not know its session.
    pub(in crate::model) is_refused: bool,
}

/// The system call that ended a request.
#[derive(Clone, Copy)]
pub struct Write {
    pub pid: Pid,
    pub thread: u32,
    pub returned: Time,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// Not judged yet, so the stitcher may still add to it.
    Held,
    /// Its turn has come, and by its standing it is not judged.
    Aside,
    Open,
    Ended(Time),
}

/// Whether a request is a call of its own.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Own,
    /// A relay has passed that call on, byte for byte, to what is known to answer or may only be a log.
    Copy {
        of: Handle<Call>,
        reaches_server: bool,
    },
    /// It went to standard output, and is a call only if someone is seen to read or answer it.
    Printed,
    /// It went to what seems to be a log, and is a call only if it is answered.
    Logged,
}

impl Call {
    /// Its path may be unknown, and then only its shape says that it is a call at all.
    pub fn may_be_guessed(&self) -> bool {
        self.transport == Transport::Grpc && self.request.has_unknown_headers
    }

    pub fn address(&self) -> Option<SocketAddr> {
        self.address.as_deref().copied()
    }

    pub fn has_credentials(&self) -> bool {
        self.clues.as_ref().is_some_and(|clues| !clues.credentials.is_empty())
    }

    pub fn is_operation(&self) -> bool {
        self.request.role == Role::Operation
    }

    /// Plain HTTP is a witness, and no call in the user's sense.
    pub fn is_plain(&self) -> bool {
        self.protocol == Protocol::Http
    }

    /// A plain request that an observed process sends to have something done, as to an API or a model.
    pub fn is_leg(&self) -> bool {
        self.is_plain()
            && self.sender.is_some()
            && (self.request.role != Role::Other || self.request.id.is_some())
    }

    pub fn is_prompt(&self) -> bool {
        self.clues.as_ref().is_some_and(|clues| clues.origin.is_some())
    }

    /// For hops and respawns, a plain HTTP request counts as an operation too.
    pub fn carries_work(&self) -> bool {
        self.is_operation() || (self.is_plain() && self.request.role != Role::Other)
    }

    pub(in crate::model) fn succeeded(&self) -> bool {
        self.outcome == Some(Outcome::Ok)
    }

    /// The end of time, while it is open.
    pub fn ended(&self) -> Time {
        if let Stage::Ended(time) = self.stage { time } else { Time::END }
    }
}

pub struct Calls(pub(in crate::model) Slab<Call>);

impl Calls {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self(Slab::new(ledger.live("calls", MAX_CALLS)))
    }

    pub fn get(&self, call: Handle<Call>) -> Option<&Call> {
        self.0.get(call)
    }

    pub fn open(&self, call: Handle<Call>) -> Option<&Call> {
        self.0.get(call).filter(|call| call.stage == Stage::Open)
    }

    pub(in crate::model) fn open_mut(&mut self, call: Handle<Call>) -> Option<&mut Call> {
        self.0.get_mut(call).filter(|call| call.stage == Stage::Open)
    }

    pub(in crate::model) fn get_mut(&mut self, call: Handle<Call>) -> Option<&mut Call> {
        self.0.get_mut(call)
    }

    pub(in crate::model) fn held_mut(&mut self, call: Handle<Call>) -> Option<&mut Call> {
        self.0.get_mut(call).filter(|call| call.stage == Stage::Held)
    }

    /// Reads a word from each cache line of some calls that are about to be used. They have gone cold, and fetched
    /// together their trips to memory overlap.
    pub(in crate::model) fn prefetch(&self, handles: impl Iterator<Item = Handle<Call>>) {
        for call in handles.filter_map(|handle| self.get(handle)) {
            let request = &*call.request;
            black_box((
                call.id,
                call.opened,
                call.began,
                call.server,
                call.stage,
                call.tls,
                call.task.is_some(),
            ));
            black_box((
                Rc::strong_count(&call.request),
                request.content,
                request.role,
                request.method.is_empty(),
                request.task_id.is_some(),
            ));
            if let Some(context) = request.context() {
                black_box((Rc::strong_count(context), context.flags));
            }
        }
    }

    /// Frees the slot of a call that has ended and left the history.
    pub(in crate::model) fn free_if_done(&mut self, handle: Handle<Call>) {
        if self.get(handle).is_some_and(|call| !call.is_in_history && matches!(call.stage, Stage::Ended(_))) {
            self.0.discard(handle);
        }
    }
}
