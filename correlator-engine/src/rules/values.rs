//! The model's calls and processes, as values in a finding's words.

use std::rc::Rc;

use crate::{
    model::{Call, Party, Process},
    record::Value,
    wire::{CallId, Context, Request},
};

/// A call of which only the request is still known.
pub fn named(id: CallId, request: &Rc<Request>) -> Value {
    Value::Call { id, request: request.clone(), server: None }
}

pub fn tracestate(context: &Rc<Context>) -> Value {
    Value::Tracestate(context.clone())
}

impl From<&Call> for Value {
    fn from(call: &Call) -> Self {
        Self::Call { id: call.id, request: call.request.clone(), server: call.address() }
    }
}

impl From<&Party> for Value {
    fn from(party: &Party) -> Self {
        Self::Process { pid: party.id.pid.shown(), name: party.service.as_ref().and_then(|it| it.name()) }
    }
}

impl From<&Process> for Value {
    fn from(process: &Process) -> Self {
        Self::from(&process.party())
    }
}
