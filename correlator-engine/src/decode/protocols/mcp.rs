//! MCP requests, in every revision from 2024-11-05 to 2026-07-28.

use super::{carrier::Carried, jsonrpc::Params, memory};
use crate::{
    decode::{digest::Digester, framing::json::Value},
    wire::{
        Direction::{ToClient, ToServer},
        Protocol, Request, Role,
    },
};

/// A method that MCP does not define gives a request of [`Protocol::Unknown`].
pub fn request(method: &str, params: &Params, digester: &Digester) -> Request {
    // The language server and agent client protocols open with `initialize` too.
    let is_another_handshake = || {
        params.root_uri.is_some() || params.protocol_version.is_some_and(|version| version.bytes().is_none())
    };
    let known = match method {
        "tools/call" | "resources/read" | "prompts/get" => Some((Role::Operation, Some(ToServer))),
        "sampling/createMessage" | "elicitation/create" | "roots/list" => {
            Some((Role::Operation, Some(ToClient)))
        }
        "initialize" if is_another_handshake() => None,
        "initialize" | "server/discover" => Some((Role::Opener, Some(ToServer))),
        "tools/list"
        | "prompts/list"
        | "resources/list"
        | "resources/templates/list"
        | "completion/complete"
        | "logging/setLevel"
        | "resources/subscribe"
        | "resources/unsubscribe"
        | "subscriptions/listen" => Some((Role::Other, Some(ToServer))),
        "tasks/get" => Some((Role::Poll, None)),
        "ping" | "tasks/result" | "tasks/list" | "tasks/cancel" | "tasks/update" => Some((Role::Other, None)),
        _ => None,
    };
    let meta = params.meta.map(Carried::from_object).unwrap_or_default();
    let protocol = if known.is_some() || meta.is_mcp { Protocol::Mcp } else { Protocol::Unknown };
    let (role, direction) = known.unwrap_or((Role::Other, None));
    let mut request = Request { direction, content: params.content, ..Request::new(protocol, role, method) };
    meta.annotate(&mut request);
    request.meta = meta.context;
    if method.starts_with("tasks/") {
        request.task_id = params.task.task_id.and_then(Value::name);
    }
    if role == Role::Operation {
        read_operation(&mut request, params, digester);
    }
    request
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
        request.resumes = Some(params.request_state.map(|state| digester.value(state)).unwrap_or_default());
    }
}
