//! A2A requests, over JSON-RPC and REST, in versions 0.3 and 1.0.

use super::{carrier::Carried, jsonrpc::Params};
use crate::{
    decode::framing::json,
    wire::{Direction, Protocol, Request, Role},
};

/// A request with this JSON-RPC method, if it is one of A2A's.
pub fn method(name: &str) -> Option<Request> {
    let (role, streams) = match name {
        "SendMessage" | "message/send" | "tasks/send" => (Role::Operation, false),
        "SendStreamingMessage" | "message/stream" | "tasks/sendSubscribe" => (Role::Operation, true),
        "GetTask" | "tasks/get" => (Role::Poll, false),
        "SubscribeToTask" | "tasks/resubscribe" => (Role::Other, true),
        "CancelTask" | "tasks/cancel" | "ListTasks" => (Role::Other, false),
        "GetExtendedAgentCard" | "agent/getAuthenticatedExtendedCard" => (Role::Other, false),
        _ if name.starts_with("tasks/pushNotification") || name.contains("TaskPushNotificationConfig") => {
            (Role::Other, false)
        }
        _ => return None,
    };
    Some(Request { streams, direction: Some(Direction::ToServer), ..Request::new(Protocol::A2a, role, name) })
}

pub fn read_params(request: &mut Request, params: &Params) {
    let named = params.task.task_id.or(params.task.id);
    let keys = ["messageId", "message_id", "taskId", "task_id", "metadata"];
    let [id, snake_id, task, snake_task, metadata] =
        params.task.message.map_or([None; 5], |it| it.fields(keys));
    request.message_id = id.or(snake_id).and_then(json::Value::name);
    let task_id = task.or(snake_task).or(named).and_then(json::Value::name).filter(|id| !id.is_empty());
    request.task_id = request.task_id.take().or(task_id);
    for metadata in params.metadata.into_iter().chain(metadata) {
        Carried::from_object(metadata).annotate(request);
    }
}

/// A REST request whose path is A2A's.
pub struct Rest {
    pub request: Request,
    /// Any service may have a `/tasks` path, so something more must show that this one is A2A.
    pub is_ambiguous: bool,
}

/// Only the end of the path counts, since a version or a tenant may stand before it.
pub fn rest(verb: &str, path: &str) -> Option<Rest> {
    let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    let mut segments = path.trim_end_matches('/').rsplit('/');
    let last: [&str; 4] = std::array::from_fn(|_| segments.next().unwrap_or_default());
    const CONFIGS: &str = "pushNotificationConfigs";
    let (name, task, is_ambiguous) = match (verb, last) {
        ("POST", ["message:send", ..]) => ("SendMessage", None, false),
        ("POST", ["message:stream", ..]) => ("SendStreamingMessage", None, false),
        ("POST", [CONFIGS, id, "tasks", _]) => ("CreateTaskPushNotificationConfig", Some(id), false),
        ("GET", [CONFIGS, id, "tasks", _]) => ("ListTaskPushNotificationConfigs", Some(id), false),
        ("GET", [_, CONFIGS, id, "tasks"]) => ("GetTaskPushNotificationConfig", Some(id), false),
        ("DELETE", [_, CONFIGS, id, "tasks"]) => ("DeleteTaskPushNotificationConfig", Some(id), false),
        ("POST", [end, "tasks", ..]) if let Some(id) = end.strip_suffix(":cancel") => {
            ("CancelTask", Some(id), false)
        }
        ("POST" | "GET", [end, "tasks", ..]) if let Some(id) = end.strip_suffix(":subscribe") => {
            ("SubscribeToTask", Some(id), false)
        }
        ("GET", [id, "tasks", ..]) => ("GetTask", Some(id), true),
        ("GET", ["tasks", ..]) => ("ListTasks", None, true),
        ("GET", ["extendedAgentCard", ..]) => ("GetExtendedAgentCard", None, false),
        ("GET", ["card", "v1", ..]) => ("GetExtendedAgentCard", None, true),
        _ => return None,
    };
    let request = Request { task_id: task.map(|id| json::name(id.as_bytes())), ..method(name)? };
    Some(Rest { request, is_ambiguous })
}
