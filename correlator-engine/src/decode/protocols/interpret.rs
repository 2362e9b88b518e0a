//! From a JSON-RPC text to its messages, each as its protocol reads it.

use std::rc::Rc;

use super::{
    a2a,
    carrier::Carried,
    echoes::Echoes,
    jsonrpc::{self, Envelope},
    memory::MemoryCalls,
    registry, reply,
};
use crate::{
    decode::{digest::Digester, framing::json::Value},
    table::Ledger,
    wire::{Digest, Message, Pid, Protocol},
};

/// The most messages that are taken from one piece of a stream, as a batch or compression can give.
const MAX_BURST: usize = 16_384;

/// The HTTP request around a message.
#[derive(Clone, Copy)]
pub struct Around<'a> {
    pub carried: &'a Carried,
    pub spelling: Digest,
    /// Its endpoint and its query.
    pub target: [Digest; 2],
}

pub struct Interpreter {
    pub digester: Digester,
    pub memory: MemoryCalls,
    echoes: Echoes,
    burst: usize,
    /// The size of the messages beyond the burst.
    unread: u64,
}

impl Interpreter {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            digester: Digester::default(),
            memory: MemoryCalls::new(ledger),
            echoes: Echoes::default(),
            burst: 0,
            unread: 0,
        }
    }

    /// Returns how many bytes of messages were passed over since the last call, if any.
    pub fn end_burst(&mut self) -> Option<u64> {
        self.burst = 0;
        Some(std::mem::take(&mut self.unread)).filter(|&unread| unread != 0)
    }

    /// Returns whether the text was JSON-RPC.
    pub fn json_rpc(
        &mut self,
        text: &[u8],
        pid: Pid,
        around: Option<Around>,
        mut emit: impl FnMut(Message),
    ) -> bool {
        let Self { digester, memory, burst, unread, .. } = self;
        jsonrpc::messages(text, digester, |envelope| {
            *burst += 1;
            if *burst > MAX_BURST {
                *unread += envelope.text.len() as u64;
            } else if let Some(message) = message(envelope, pid, around, memory, digester) {
                emit(message);
            }
        })
    }

    /// The same for a text that the other end may bring too, so that it is parsed once for both.
    pub fn recurring_json_rpc(&mut self, text: &[u8], pid: Pid, mut emit: impl FnMut(Message)) -> bool {
        if !text.starts_with(b"{") || self.burst >= MAX_BURST {
            return self.json_rpc(text, pid, None, emit);
        }
        if let Some(message) = self.echoes.take(text)
            && !self.memory.may_concern(&message)
        {
            self.burst += 1;
            emit(message);
            return true;
        }
        let mut found = None;
        let is_json_rpc = self.json_rpc(text, pid, None, |message| found = Some(message));
        if let Some(message) = found {
            if !self.memory.may_concern(&message) {
                self.echoes.keep(text, &message);
            }
            emit(message);
        }
        is_json_rpc
    }
}

fn message(
    envelope: &Envelope,
    pid: Pid,
    around: Option<Around>,
    memory: &mut MemoryCalls,
    digester: &Digester,
) -> Option<Message> {
    let (id, params) = (envelope.id.and_then(jsonrpc::id), &envelope.params);
    let Some(method) = envelope.method.and_then(Value::name) else {
        let entries = id.as_ref().and_then(|id| memory.reply(id, envelope, pid, digester));
        return reply::read(id, envelope, entries, digester).map(Message::Reply);
    };
    if id.is_none() {
        return registry::ask(|parser| parser.rpc_notification(&method, params, digester));
    }
    let mut request = registry::ask(|parser| parser.rpc_request(&method, params, digester))?;
    (request.id, request.spelling) = (id, digester.spelling(envelope.text));
    if let Some(Around { carried, spelling, target }) = around {
        carried.annotate(&mut request);
        (request.header, request.spelling) =
            (carried.context.clone(), digester.of((request.spelling, spelling)));
        if request.protocol == Protocol::A2a {
            request.agent = a2a::agent(target, params.tenant.and_then(Value::bytes).as_deref(), digester);
        }
        if request.protocol == Protocol::Unknown && carried.is_mcp {
            request.protocol = Protocol::Mcp;
        }
    }
    memory.request(&mut request, envelope, pid, digester);
    Some(Message::Request(Rc::new(request)))
}
