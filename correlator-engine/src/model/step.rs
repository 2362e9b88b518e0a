//! What the stitcher tells the world: each thing once, however many ends saw it.

use std::rc::Rc;

use super::state::{call::Call, forest::SpanSource, session::SessionKey};
use crate::{
    table::Handle,
    wire::{
        AgentCard, CallId, Direction, Export, Flow, HostPid, ModelEvent, Origin, Outcome, ProcessChange,
        Reply, Request, TaskReport, Time,
    },
};

pub enum Step {
    Opened(Handle<Call>),
    /// Its sender was seen too late for the call to be judged as that process's.
    SentLate(Handle<Call>, HostPid),
    /// With the request as its receiver saw it, since over HTTP/2 one end may know headers that the other does not.
    Received {
        call: Handle<Call>,
        by: HostPid,
        thread: u32,
        request: Rc<Request>,
    },
    /// Its receiver is done with it, or can no longer be seen to be.
    Released(Handle<Call>),
    /// It goes on to another server than the one that read it.
    Redirected(Handle<Call>),
    SessionAssigned(Handle<Call>, Box<SessionKey>),
    Reported(Box<Report>),
    /// The reply is kept only if it says more than the outcome.
    Closed {
        call: Handle<Call>,
        outcome: Outcome,
        at: Time,
        reply: Option<Box<Reply>>,
        /// Its channel has turned out to be a log, so it was no call.
        is_logged: bool,
    },
    /// A call that was cancelled has been answered after all.
    LateReply(CallId, Outcome),
    /// Its sender has seen that it failed.
    FailureRead(Handle<Call>),
    /// Its sender has read a result with distinctive values.
    Result(Handle<Call>, Origin),
    Model(HostPid, Origin, Box<ModelEvent>),
    SessionEnded(SessionKey),
    /// The server said that it does not know the session, as seen on this flow.
    SessionRefused(SessionKey, Flow),
    Process(HostPid, Box<ProcessChange>),
    Spans(Box<Export>, SpanSource),
    Card(Box<AgentCard>),
    Blind,
}

/// News of a task.
pub struct Report {
    pub source: Source,
    pub report: TaskReport,
    pub seen_by: HostPid,
    pub flow: Flow,
}

pub enum Source {
    Call(Handle<Call>),
    /// With the direction of the requests that make its sender's tasks.
    McpNotification(SessionKey, Direction),
    /// An A2A push notification, as its sender or its receiver saw it.
    Push,
}
