//! A JSON-RPC reply. It does not name its method, so it is read alike for every protocol.

use super::{jsonrpc::Envelope, task};
use crate::{
    decode::{
        digest::Digester,
        framing::{headers::mentions, json::Value},
    },
    wire::{Entries, Outcome, Reply, RpcId},
};

pub fn read(
    id: Option<RpcId>,
    envelope: &Envelope,
    entries: Option<Box<Entries>>,
    digester: &Digester,
) -> Option<Reply> {
    if envelope.error.is_some() {
        return Some(Reply::new(id, Outcome::Error));
    }
    let result = envelope.result.as_ref()?;
    let asks_for_input = result.result_type.is_some_and(|kind| kind.is("input_required"));
    let server = result.server_info.or_else(|| result.meta?.field("io.modelcontextprotocol/serverInfo"));
    let server_name = server.and_then(|server| server.field("name")?.bytes());
    Some(Reply {
        id,
        is_from_memory_server: mentions(server_name.as_deref(), "memory"),
        outcome: if result.is_error.is_some_and(Value::is_true) { Outcome::Error } else { Outcome::Ok },
        task: task::report(&result.task, digester),
        pauses: asks_for_input
            .then(|| result.request_state.map(|state| digester.value(state)).unwrap_or_default()),
        entries,
    })
}
