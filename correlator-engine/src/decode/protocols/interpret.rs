//! From the text of a message to what it means in MCP or A2A.

use std::rc::Rc;

use super::{
    a2a,
    carrier::Carried,
    echoes::Echoes,
    jsonrpc::{self, Envelope, ResultFields, TaskFields},
    mcp, memory, task,
};
use crate::{
    decode::{
        digest::Digester,
        framing::{headers::mentions, json::Value},
    },
    table::{Evictions, Table},
    wire::{MemoryKind, Message, Outcome, Pid, Protocol, Reply, Request, RpcId},
};

const MAX_MEMORY_CALLS: usize = 16_384;
/// The most messages that are taken from one piece of a stream, as a batch or compression can give.
const MAX_BURST: usize = 16_384;

pub struct Interpreter {
    pub digester: Digester,
    pub memory_tools: memory::ExtraTools,
    /// Only the replies to these are searched for entries, which is costly.
    memory_calls: Table<(Pid, RpcId), MemoryCalls>,
    echoes: Echoes,
    burst: usize,
    /// The size of the messages beyond the burst.
    unread: u64,
}

/// One process can have an id open in several sessions.
#[derive(Clone, Copy, Default)]
struct MemoryCalls {
    open: u32,
    has_read: bool,
}

impl Interpreter {
    pub fn new() -> Self {
        Self {
            digester: Digester::default(),
            memory_tools: Default::default(),
            memory_calls: Table::new("memory calls", MAX_MEMORY_CALLS),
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

    pub fn report(&self, evictions: &mut Evictions) {
        self.memory_calls.report(evictions);
    }

    /// Returns whether the text was JSON-RPC. `headers` is what the HTTP request around it carried.
    pub fn json_rpc(
        &mut self,
        text: &[u8],
        pid: Pid,
        headers: Option<&Carried>,
        mut emit: impl FnMut(Message),
    ) -> bool {
        let Self { digester, memory_tools, memory_calls, echoes, burst, unread } = self;
        // Otherwise its meaning depends on who reads it, and where.
        let stands_alone = headers.is_none() && *burst < MAX_BURST;
        let is_for_anyone = |message: &Message, memory_calls: &Table<_, _>| match message {
            Message::Request(request) => request.memory.is_none(),
            Message::Reply(reply) => reply.entries.is_none() && memory_calls.is_empty(),
            _ => true,
        };
        if stands_alone && let Some(message) = echoes.take(text).filter(|it| is_for_anyone(it, memory_calls))
        {
            *burst += 1;
            emit(message);
            return true;
        }
        jsonrpc::messages(text, digester, |envelope| {
            *burst += 1;
            if *burst > MAX_BURST {
                return *unread += envelope.length as u64;
            }
            let id = envelope.id.and_then(jsonrpc::id);
            let message = match (envelope.method.and_then(Value::name), id) {
                (Some(method), Some(id)) => {
                    let mut request = request(&method, id.clone(), envelope, headers, digester);
                    memory::recognise_extra(memory_tools, &mut request, envelope.params.arguments, digester);
                    if let Some(access) =
                        request.memory.as_ref().filter(|it| it.kind == MemoryKind::Read || it.is_echoed)
                    {
                        let calls = memory_calls.touch_or_default((pid, id));
                        calls.open += 1;
                        calls.has_read |= access.kind == MemoryKind::Read;
                    }
                    Some(Message::Request(Rc::new(request)))
                }
                (Some(method), None) => notification(&method, envelope, digester),
                (None, id) => {
                    let awaited = id.clone().filter(|_| !memory_calls.is_empty()).and_then(|id| {
                        let key = (pid, id);
                        let calls = memory_calls.remove(&key)?;
                        if calls.open > 1 {
                            memory_calls.insert(key, MemoryCalls { open: calls.open - 1, ..calls });
                        }
                        Some(calls)
                    });
                    reply(id, envelope, awaited, digester)
                }
            };
            let Some(message) = message else { return };
            if stands_alone && envelope.length == text.len() && is_for_anyone(&message, memory_calls) {
                echoes.keep(text, &message);
            }
            emit(message);
        })
    }

    /// A result of A2A's REST binding, which has no envelope.
    pub fn rest_reply(&self, text: &[u8]) -> Reply {
        let task = task::report(&TaskFields::of(Value(text)), &self.digester);
        let outcome =
            if task.is_none() && Value(text).field("error").is_some() { Outcome::Error } else { Outcome::Ok };
        Reply { task, ..Reply::new(None, outcome) }
    }

    /// An A2A push notification is a task or an update, posted with no envelope.
    pub fn push(&self, text: &[u8]) -> Option<Message> {
        let fields = TaskFields::of(Value(text));
        let is_wrapped = fields.task.or(fields.status_update).or(fields.artifact_update).is_some();
        let is_bare = || {
            fields.status.is_some_and(Value::is_object)
                && (fields.kind.is_some() || Value(text).field("contextId").is_some())
        };
        let report = task::report(&fields, &self.digester).filter(|_| is_wrapped || is_bare())?;
        Some(Message::Task(Protocol::A2a, report))
    }
}

fn request(
    method: &str,
    id: RpcId,
    envelope: &Envelope,
    headers: Option<&Carried>,
    digester: &Digester,
) -> Request {
    let params = &envelope.params;
    // `tasks/get` and `tasks/cancel` are in both protocols; MCP names the task `taskId`, and A2A `id`.
    let is_mcp_task = matches!(method, "tasks/get" | "tasks/cancel") && params.task.id.is_none();
    let mut request = match a2a::method(method).filter(|_| !is_mcp_task) {
        Some(mut request) => {
            a2a::read_params(&mut request, params);
            request
        }
        None => mcp::request(method, params, digester),
    };
    request.id = Some(id);
    if let Some(headers) = headers {
        headers.annotate(&mut request);
        request.header = headers.context.clone();
        if request.protocol == Protocol::Unknown && headers.is_mcp {
            request.protocol = Protocol::Mcp;
        }
    }
    request
}

fn notification(method: &str, envelope: &Envelope, digester: &Digester) -> Option<Message> {
    match method {
        "notifications/cancelled" => jsonrpc::id(envelope.params.request_id?).map(Message::Cancel),
        "notifications/tasks/status" | "notifications/tasks" => {
            Some(Message::Task(Protocol::Mcp, task::report(&envelope.params.task, digester)?))
        }
        _ => None,
    }
}

fn reply(
    id: Option<RpcId>,
    envelope: &Envelope,
    memory: Option<MemoryCalls>,
    digester: &Digester,
) -> Option<Message> {
    if envelope.error.is_some() {
        return Some(Message::Reply(Reply::new(id, Outcome::Error)));
    }
    let result: &ResultFields = envelope.result.as_ref()?;
    let asks_for_input = result.result_type.is_some_and(|kind| kind.is("input_required"));
    let server = result.server_info.or_else(|| result.meta?.field("io.modelcontextprotocol/serverInfo"));
    let server_name = server.and_then(|server| server.field("name")?.bytes());
    Some(Message::Reply(Reply {
        id,
        is_from_memory_server: mentions(server_name.as_deref(), "memory"),
        outcome: if result.is_error.is_some_and(Value::is_true) { Outcome::Error } else { Outcome::Ok },
        task: task::report(&result.task, digester),
        pauses: asks_for_input
            .then(|| result.request_state.map(|state| digester.value(state)).unwrap_or_default()),
        entries: memory.and_then(|calls| memory::result(result, calls.has_read, digester)),
    }))
}
