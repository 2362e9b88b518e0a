//! MCP, in every revision from 2024-11-05 to 2026-07-28.

use super::{
    jsonrpc::{self, Params},
    memory,
    parser::Parser,
    task,
};
use crate::{
    decode::{digest::Digester, framing::json::Value, naming::introductions},
    wire::{
        Direction::{self, ToClient, ToServer},
        Message, Protocol, Request, Role,
    },
};

pub struct Mcp;

impl Parser for Mcp {
    /// A method that MCP does not define gives a request of [`Protocol::Unknown`].
    fn rpc_request(&self, name: &str, params: &Params, digester: &Digester) -> Option<Request> {
        let known = if name == "initialize" && is_another_handshake(params) { None } else { method(name) };
        let protocol = if known.is_some() || params.meta.is_mcp { Protocol::Mcp } else { Protocol::Unknown };
        let (role, direction) = known.unwrap_or((Role::Other, None));
        let mut request = Request::new(protocol, role, name);
        (request.direction, request.content) = (direction, params.content);
        request.meta = params.meta.context.clone();
        params.meta.annotate(&mut request);
        if name.starts_with("tasks/") {
            request.task_id = params.task.task_id.and_then(Value::name).map(Box::new);
        }
        if role == Role::Opener {
            let info =
                params.client_info.or_else(|| params.meta_text?.field("io.modelcontextprotocol/clientInfo"));
            request.extras.get_or_insert_default().client =
                Some(info.map(introductions::client).unwrap_or_default());
        }
        if role == Role::Operation {
            read_operation(&mut request, params, digester);
        }
        Some(request)
    }

    fn rpc_notification(&self, name: &str, params: &Params, digester: &Digester) -> Option<Message> {
        match name {
            "notifications/cancelled" => jsonrpc::id(params.request_id?).map(Message::Cancel),
            "notifications/tasks/status" | "notifications/tasks" => {
                Some(Message::Task(Protocol::Mcp, task::report(&params.task, digester)?))
            }
            _ => None,
        }
    }
}

/// The role of one of MCP's methods, and which way it goes if only one side may send it.
pub fn method(name: &str) -> Option<(Role, Option<Direction>)> {
    Some(match name {
        "tools/call" | "resources/read" | "prompts/get" => (Role::Operation, Some(ToServer)),
        "sampling/createMessage" | "elicitation/create" | "roots/list" => (Role::Operation, Some(ToClient)),
        "initialize" | "server/discover" => (Role::Opener, Some(ToServer)),
        "tools/list"
        | "prompts/list"
        | "resources/list"
        | "resources/templates/list"
        | "completion/complete"
        | "logging/setLevel"
        | "resources/subscribe"
        | "resources/unsubscribe"
        | "subscriptions/listen" => (Role::Other, Some(ToServer)),
        "tasks/get" => (Role::Poll, None),
        "ping" | "tasks/result" | "tasks/list" | "tasks/cancel" | "tasks/update" => (Role::Other, None),
        _ => return None,
    })
}

/// The language server and agent client protocols open with `initialize` too.
fn is_another_handshake(params: &Params) -> bool {
    params.root_uri.is_some() || params.protocol_version.is_some_and(|version| version.bytes().is_none())
}

fn read_operation(request: &mut Request, params: &Params, digester: &Digester) {
    if request.method == "tools/call" {
        request.tool = params.name.and_then(Value::name);
        request.memory =
            request.tool.as_ref().and_then(|tool| memory::tool_call(tool, params.arguments, digester));
    } else if let Some(subject) = params.uri.or(params.name) {
        request.content = digester.of((request.content, digester.value(subject)));
        request.memory = params.uri.and_then(memory::resource_read);
    }
    if params.request_state.or(params.input_responses).is_some() {
        let state = params.request_state.map(|state| digester.value(state));
        request.extras.get_or_insert_default().resumes = Some(state.unwrap_or_default());
    }
}
