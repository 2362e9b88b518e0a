//! An open call, as the rules see it.

use std::{net::SocketAddr, rc::Rc};

use super::{
    ProcessId, TaskKey,
    step::{SessionKey, Thread},
};
use crate::wire::{CallId, Digest, Direction, Protocol, Request, Role, Time, Transport};

pub struct Call {
    pub id: CallId,
    pub request: Rc<Request>,
    pub protocol: Protocol,
    pub direction: Direction,
    pub transport: Transport,
    pub tls: bool,
    pub server: Digest,
    pub address: Option<SocketAddr>,
    /// When its first byte was seen.
    pub began: Time,
    pub host: crate::wire::Host,
    pub sender: Option<ProcessId>,
    pub receiver: Option<ProcessId>,
    /// The thread that wrote it, and when that write returned.
    pub written: Option<(Thread, Time)>,
    pub read_by: Option<Thread>,
    /// The task that it starts, resumes or asks about, once that is known.
    pub task: Option<TaskKey>,
    /// An earlier call that is still open under the same id.
    pub duplicates: Option<CallId>,
    pub(super) session: SessionKey,
    pub(super) reports: u32,
    /// In the history.
    pub(super) place: Option<u64>,
}

impl Call {
    pub fn is_operation(&self) -> bool {
        self.request.role == Role::Operation
    }

    /// Plain HTTP is a witness, and no call in the user's sense.
    pub fn is_plain(&self) -> bool {
        self.protocol == Protocol::Http
    }

    /// For hops and respawns, a plain HTTP request counts as an operation too.
    pub fn carries_work(&self) -> bool {
        self.is_operation() || (self.is_plain() && self.request.role != Role::Other)
    }
}
