//! The memory operations that await a reply. Only those replies are searched for entries, which is costly.

use super::{
    entries,
    tools::{self, ExtraTools},
};
use crate::{
    decode::{digest::Digester, protocols::jsonrpc::Envelope},
    table::{Ledger, Table},
    wire::{Entries, MemoryKind, Message, Pid, Request, RpcId},
};

const MAX_CALLS: usize = 16_384;

pub struct MemoryCalls {
    pub extra_tools: ExtraTools,
    awaited: Table<(Pid, RpcId), Awaited>,
}

/// One process can have an id open in several sessions.
#[derive(Clone, Copy, Default)]
struct Awaited {
    open: u32,
    has_read: bool,
}

impl MemoryCalls {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self { extra_tools: ExtraTools::new(), awaited: Table::new(ledger.live("memory calls", MAX_CALLS)) }
    }

    pub fn request(&mut self, request: &mut Request, envelope: &Envelope, pid: Pid, digester: &Digester) {
        tools::recognise_extra(&self.extra_tools, request, envelope.params.arguments, digester);
        if let (Some(access), Some(id)) = (&request.memory, &request.id)
            && (access.kind == MemoryKind::Read || access.is_echoed)
        {
            let awaited = self.awaited.touch_or_default((pid, id.clone()));
            awaited.open += 1;
            awaited.has_read |= access.kind == MemoryKind::Read;
        }
    }

    /// The entries in a reply, if it is awaited.
    pub fn reply(
        &mut self,
        id: &RpcId,
        envelope: &Envelope,
        pid: Pid,
        digester: &Digester,
    ) -> Option<Box<Entries>> {
        if self.awaited.is_empty() {
            return None;
        }
        let key = (pid, id.clone());
        let awaited = self.awaited.remove(&key)?;
        if awaited.open > 1 {
            self.awaited.insert(key, Awaited { open: awaited.open - 1, ..awaited });
        }
        if envelope.error.is_some() {
            return None;
        }
        entries::of_result(envelope.result.as_ref()?, awaited.has_read, digester)
    }

    /// Whether what a message means may depend on which process reads it.
    pub fn may_concern(&self, message: &Message) -> bool {
        match message {
            Message::Request(request) => request.memory.is_some(),
            Message::Reply(reply) => reply.entries.is_some() || !self.awaited.is_empty(),
            _ => false,
        }
    }
}
