//! A2A, over JSON-RPC and REST, in versions 0.3 and 1.0.

use super::{
    carrier::Carried,
    jsonrpc::{Params, TaskFields},
    parser::{Bodies, HttpCall, HttpHead, Parser},
    task,
};
use crate::{
    decode::{
        digest::Digester,
        framing::{
            headers::header,
            json::{self, Cursor, Value},
        },
    },
    wire::{Digest, Direction, Message, Outcome, Protocol, Reply, Request, Role},
};

pub struct A2a;

impl Parser for A2a {
    fn rpc_request(&self, name: &str, params: &Params, _: &Digester) -> Option<Request> {
        // These two are MCP's as well, which names the task `taskId` where A2A says `id`.
        if matches!(name, "tasks/get" | "tasks/cancel") && params.task.id.is_none() {
            return None;
        }
        let mut request = method(name)?;
        read_params(&mut request, params);
        Some(request)
    }

    fn http_call(&self, head: &HttpHead, digester: &Digester) -> Option<HttpCall> {
        Some(HttpCall { request: rest_request(head, digester)?, bodies: Box::new(Rest) })
    }

    /// A push notification is a task or an update, posted with no envelope.
    fn http_notification(&self, body: &[u8], digester: &Digester) -> Option<Message> {
        let fields = TaskFields::of(Value(body));
        let is_wrapped = fields.task.or(fields.status_update).or(fields.artifact_update).is_some();
        let is_bare = fields.status.is_some_and(Value::is_object)
            && (fields.kind.is_some() || fields.context_id.is_some());
        if !is_wrapped && !is_bare {
            return None;
        }
        Some(Message::Task(Protocol::A2a, task::report(&fields, digester)?))
    }
}

struct Rest;

impl Bodies for Rest {
    /// Most of these requests have no body, so one that is not JSON only adds nothing.
    fn request(&self, body: &[u8], request: &mut Request, digester: &Digester) -> Option<()> {
        let mut params = Params::default();
        params.read(&mut Cursor::new(body), digester);
        read_params(request, &params);
        Some(())
    }

    fn reply(&self, body: &[u8], digester: &Digester) -> Reply {
        let task = task::report(&TaskFields::of(Value(body)), digester);
        let has_failed = task.is_none() && Value(body).field("error").is_some();
        Reply { task, ..Reply::new(None, if has_failed { Outcome::Error } else { Outcome::Ok }) }
    }
}

/// One server can hold several agents, each under a path or a tenant of its own.
pub fn agent(path: impl std::hash::Hash, tenant: Option<&[u8]>, digester: &Digester) -> Digest {
    digester.of((path, tenant.unwrap_or_default()))
}

/// The same over REST, by the path before the method's own.
pub fn rest_agent(base: &str, digester: &Digester) -> Digest {
    agent(base.strip_suffix("/v1").unwrap_or(base), None, digester)
}

/// Whether a request shows that its server speaks A2A.
pub fn is_advertised(path: &str, headers: &[httparse::Header]) -> bool {
    header(headers, "a2a-version").is_some() || path.ends_with("/.well-known/agent-card.json")
}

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

fn read_params(request: &mut Request, params: &Params) {
    let named = params.task.task_id.or(params.task.id);
    let keys = ["messageId", "message_id", "taskId", "task_id", "metadata"];
    let [id, snake_id, task, snake_task, metadata] =
        params.task.message.map_or([None; 5], |it| it.fields(keys));
    request.message_id = id.or(snake_id).and_then(Value::name).map(Box::new);
    let task_id = task.or(snake_task).or(named).and_then(Value::name).filter(|id| !id.is_empty());
    request.task_id = request.task_id.take().or(task_id.map(Box::new));
    let carried = Carried::from_metadata(params.metadata.into_iter().chain(metadata));
    carried.annotate(request);
    request.meta = carried.context;
}

/// Only the end of the path counts, since a version or a tenant may stand before it.
fn rest_request(head: &HttpHead, digester: &Digester) -> Option<Request> {
    let path = percent_encoding::percent_decode_str(head.path).decode_utf8_lossy();
    let mut segments = path.trim_end_matches('/').rsplit('/');
    let last: [&str; 4] = std::array::from_fn(|_| segments.next().unwrap_or_default());
    const CONFIGS: &str = "pushNotificationConfigs";
    let (name, task, is_ambiguous) = match (head.method, last) {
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
    // Any service may have a `/tasks` path, so something more must show that this one is A2A.
    if is_ambiguous && !head.server_speaks_a2a {
        return None;
    }
    let base = &path[..path.rfind(if task.is_some() { "/tasks/" } else { "/" }).unwrap_or(0)];
    let agent = rest_agent(base, digester);
    Some(Request { agent, task_id: task.map(|id| json::name(id.as_bytes()).into()), ..method(name)? })
}
