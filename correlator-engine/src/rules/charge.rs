//! What a rule holds against whom.

use std::rc::Rc;

use super::Rule;
use crate::{
    model::{Call, Process, ProcessId, TaskKey, World},
    record::Level,
    wire::{Context, Digest, Parent, SessionId, Span},
};

/// What is at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Session(SessionId),
    Process(ProcessId),
    Task(TaskKey),
    Program(Digest),
    /// A client, if it is observed, and a server.
    Pair(Option<ProcessId>, Digest),
    Reader(Option<ProcessId>, TaskKey),
}

impl Subject {
    /// A call's sender, or its server's callers if that is not observed.
    pub fn sender_of(call: &Call) -> Self {
        call.sender.map_or(Self::Pair(None, call.server), Self::Process)
    }
}

pub struct Charge<'a> {
    pub(super) rule: Rule,
    pub(super) level: Level,
    pub(super) subject: Subject,
    pub(super) call: Option<&'a Call>,
    pub(super) span: Option<&'a Span>,
    pub(super) about: Option<&'a Call>,
    pub(super) process: Option<&'a Process>,
    pub(super) context: Option<&'a Rc<Context>>,
    pub(super) intended: Option<Parent>,
    pub(super) lifecycle: Option<&'a dyn std::fmt::Display>,
}

impl<'a> Charge<'a> {
    pub fn new(rule: Rule, level: Level, subject: Subject) -> Self {
        Self {
            rule,
            level,
            subject,
            call: None,
            span: None,
            about: None,
            process: None,
            context: None,
            intended: None,
            lifecycle: None,
        }
    }

    pub(super) fn culprit(&self, world: &'a World) -> Option<&'a Process> {
        self.process.or_else(|| world.sender(self.call?)).or_else(|| world.exporter(self.span?))
    }

    /// Counts the call, and makes it suspect.
    pub fn call(self, call: &'a Call) -> Self {
        Self { call: Some(call), context: self.context.or(call.request.context()), ..self }
    }

    /// Counts the span, and makes it suspect.
    pub fn span(self, span: &'a Span) -> Self {
        Self { span: Some(span), ..self }
    }

    /// Names a call that is not itself at fault.
    pub fn about(self, call: &'a Call) -> Self {
        Self { about: Some(call), ..self }
    }

    /// Who is at fault, if no call is.
    pub fn process(self, process: Option<&'a Process>) -> Self {
        Self { process, ..self }
    }

    /// The context at fault, if it need not be the call's first.
    pub fn context(self, context: &'a Rc<Context>) -> Self {
        Self { context: Some(context), ..self }
    }

    pub fn intended(self, intended: Option<Parent>) -> Self {
        Self { intended, ..self }
    }

    /// The session or task that owns the context.
    pub fn lifecycle(self, lifecycle: &'a dyn std::fmt::Display) -> Self {
        Self { lifecycle: Some(lifecycle), ..self }
    }
}
