//! What the stitcher tells the world: each thing once, however many ends saw it.

use std::{net::SocketAddr, rc::Rc};

use super::{Bearer, ProcessId};
use crate::wire::{
    CallId, Channel, Digest, Direction, Export, Flow, Host, Outcome, Pid, ProcessChange, Protocol, Reply,
    Request, TaskReport, Time, Transport,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SessionKey {
    /// The channel on which the client writes.
    Lines(Channel),
    Http(Digest),
    /// With no session, all that one client sends one server stands in for it.
    Sessionless {
        server: Digest,
        client: Option<ProcessId>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    pub pid: Pid,
    pub id: u32,
}

pub struct Opening {
    pub call: CallId,
    pub request: Rc<Request>,
    pub protocol: Protocol,
    pub direction: Direction,
    pub transport: Transport,
    pub tls: bool,
    pub session: SessionKey,
    pub server: Digest,
    pub address: Option<SocketAddr>,
    pub began: Time,
    pub host: Host,
    pub sender: Option<(Thread, Time)>,
    /// An earlier call that is still open under the same id.
    pub duplicates: Option<CallId>,
}

pub enum Source {
    Call(CallId),
    McpNotification(SessionKey),
    /// An A2A push notification, as its sender or its receiver saw it.
    Push,
}

pub struct Report {
    pub source: Source,
    pub report: TaskReport,
    pub seen_by: Thread,
    pub flow: Flow,
}

pub enum Step {
    Opened(Box<Opening>),
    /// Its sender was seen too late for the call to be judged as that process's.
    SentLate(CallId, Pid),
    Received(CallId, Thread, Rc<Request>),
    /// Its receiver is done with it, or can no longer be seen to be.
    Released(CallId),
    SessionAssigned(CallId, SessionKey),
    Reported(Box<Report>),
    Closed {
        call: CallId,
        outcome: Outcome,
        at: Time,
        reply: Option<Box<Reply>>,
    },
    SessionEnded(SessionKey),
    /// The server said that it does not know the session, as seen on this flow.
    SessionRefused(SessionKey, Flow),
    Process(Pid, Box<ProcessChange>),
    Spans(Box<Export>, Bearer),
    Blind,
}

impl Step {
    /// The process to which the state that the step makes is charged. Zero if that is not observed.
    pub fn actor(&self) -> Option<Pid> {
        match self {
            Self::Opened(opening) => Some(opening.sender.map_or(0, |(thread, _)| thread.pid)),
            Self::Received(_, thread, _) => Some(thread.pid),
            Self::Reported(report) => Some(report.seen_by.pid),
            Self::Process(pid, change) => {
                Some(if let ProcessChange::Forked { parent } = **change { parent } else { *pid })
            }
            _ => None,
        }
    }
}
