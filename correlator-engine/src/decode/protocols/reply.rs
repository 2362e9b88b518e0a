//! A JSON-RPC reply. It does not name its method, so it is read alike for every protocol.

use super::{jsonrpc::Envelope, task};
use crate::{
    decode::{
        digest::Digester,
        framing::{headers::mentions, json::Value},
        naming::introductions,
    },
    wire::{Entries, Failure, Outcome, Reply, RpcId},
};

/// The codes that the SDKs' transports use. A tool's own errors, which can be about other sessions, seldom have them.
const TRANSPORT_CODES: [i32; 3] = [-32000, -32001, -32600];
const SESSION_REFUSALS: [&str; 7] = [
    "session not found",
    "session expired",
    "invalid session",
    "unknown session",
    "no valid session",
    "not initialized",
    "before initialization",
];

pub fn read(
    id: Option<RpcId>,
    envelope: &Envelope,
    entries: Option<Box<Entries>>,
    digester: &Digester,
) -> Option<Reply> {
    if let Some(error) = envelope.error {
        let code = error.field("code").and_then(|code| serde_json::from_slice(code.0).ok());
        let says = |words: &&str| mentions(error.field("message").map(|message| message.0), words);
        let is_transports = code.is_some_and(|code| TRANSPORT_CODES.contains(&code));
        let blames_session = (is_transports && says(&"session")) || SESSION_REFUSALS.iter().any(says);
        return Some(Reply { blames_session, ..Reply::failed(id, code.map(Failure::JsonRpc)) });
    }
    let result = envelope.result.as_ref()?;
    let asks_for_input = result.result_type.is_some_and(|kind| kind.is("input_required"));
    let server = result.server_info.or_else(|| result.meta?.field("io.modelcontextprotocol/serverInfo"));
    let server_name = server.and_then(|server| server.field("name")?.bytes());
    let has_failed = result.is_error.is_some_and(Value::is_true);
    Some(Reply {
        id,
        is_from_memory_server: mentions(server_name.as_deref(), "memory"),
        server_name: server_name.map(|name| introductions::server(&name).into()),
        blames_session: false,
        outcome: if has_failed { Outcome::Error } else { Outcome::Ok },
        failure: has_failed.then_some(Failure::Tool),
        task: task::report(&result.task, digester),
        pauses: asks_for_input
            .then(|| result.request_state.map(|state| digester.value(state)).unwrap_or_default()),
        entries,
        origin: None,
    })
}

/// Whether a line that is no JSON-RPC may yet be taken for a reply: one that lacks its version, or goes over several lines.
pub fn resembles(line: &[u8]) -> bool {
    let has = |key: &str| memchr::memmem::find(line, key.as_bytes()).is_some();
    line == b"{" || (has("\"id\"") && (has("\"result\"") || has("\"error\"")))
}
