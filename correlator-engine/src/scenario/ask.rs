//! Requests, and their spelling in each protocol.

use serde_json::{Value, json};

/// What one carrier holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Context {
    pub traceparent: String,
    pub tracestate: Option<String>,
}

/// A sampled context, whose ids are these numbers.
pub fn context(trace: u64, span: u64) -> Context {
    Context::raw(&format!("00-{trace:032x}-{span:016x}-01"))
}

impl Context {
    pub fn raw(traceparent: &str) -> Self {
        Self { traceparent: traceparent.into(), tracestate: None }
    }

    pub fn state(self, tracestate: &str) -> Self {
        Self { tracestate: Some(tracestate.into()), ..self }
    }

    pub fn flags(self, flags: u8) -> Self {
        Self { traceparent: format!("{}{flags:02x}", &self.traceparent[..53]), ..self }
    }

    fn fields(self) -> impl Iterator<Item = (&'static str, String)> {
        [("traceparent", self.traceparent)].into_iter().chain(self.tracestate.map(|it| ("tracestate", it)))
    }
}

/// A version and binding of A2A.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    JsonRpc03,
    JsonRpc10,
    Rest03,
    Rest10,
}

impl Dialect {
    pub const ALL: [Self; 4] = [Self::JsonRpc03, Self::JsonRpc10, Self::Rest03, Self::Rest10];

    pub(super) fn is_rest(self) -> bool {
        matches!(self, Self::Rest03 | Self::Rest10)
    }
}

#[derive(Clone)]
pub struct Ask {
    pub(super) kind: Kind,
    pub(super) headers: Vec<(String, String)>,
    pub(super) id: Option<Value>,
    params: Value,
    /// MCP's `_meta`, or A2A's `metadata`.
    extras: serde_json::Map<String, Value>,
    task: Option<String>,
    message_id: Option<String>,
    text: String,
}

#[derive(Clone)]
pub(super) enum Kind {
    Rpc(String),
    Send { streams: bool },
    GetTask,
    CancelTask,
    Subscribe,
    Plain { verb: &'static str, path: String, body: Vec<u8> },
}

impl Ask {
    pub fn rpc(method: &str, params: Value) -> Self {
        Self { params, ..Self::new(Kind::Rpc(method.into())) }
    }

    pub fn initialize() -> Self {
        Self::rpc("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {}}))
    }

    pub fn tool(name: &str) -> Self {
        Self::rpc("tools/call", json!({"name": name, "arguments": {}}))
    }

    /// An A2A message that gets one reply.
    pub fn message() -> Self {
        Self::new(Kind::Send { streams: false })
    }

    /// An A2A message that gets a stream of events.
    pub fn stream() -> Self {
        Self::new(Kind::Send { streams: true })
    }

    /// In A2A or MCP, whichever the peer speaks.
    pub fn get_task(task: &str) -> Self {
        Self::new(Kind::GetTask).task(task)
    }

    pub fn cancel_task(task: &str) -> Self {
        Self::new(Kind::CancelTask).task(task)
    }

    pub fn subscribe(task: &str) -> Self {
        Self::new(Kind::Subscribe).task(task)
    }

    /// Plain HTTP, with any bytes as its body.
    pub fn http(verb: &'static str, path: &str, body: impl Into<Vec<u8>>) -> Self {
        Self::new(Kind::Plain { verb, path: path.into(), body: body.into() })
    }

    pub fn arguments(self, arguments: Value) -> Self {
        self.param("arguments", arguments)
    }

    pub fn param(mut self, key: &str, value: Value) -> Self {
        self.params[key] = value;
        self
    }

    /// Puts a context in `_meta`.
    pub fn meta(self, context: impl Into<Option<Context>>) -> Self {
        context.into().into_iter().flat_map(Context::fields).fold(self, |ask, (key, it)| ask.tag(key, &it))
    }

    /// Puts a context in the HTTP headers.
    pub fn header(self, context: impl Into<Option<Context>>) -> Self {
        context.into().into_iter().flat_map(Context::fields).fold(self, |ask, (key, it)| ask.field(key, &it))
    }

    /// Adds a member to `_meta`, or to A2A's `metadata`.
    pub fn tag(mut self, key: &str, value: &str) -> Self {
        self.extras.insert(key.into(), value.into());
        self
    }

    /// Adds an HTTP header.
    pub fn field(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Without this, each peer counts its ids from 1.
    pub fn id(self, id: impl Into<Value>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    pub fn task(self, task: &str) -> Self {
        Self { task: Some(task.into()), ..self }
    }

    /// Without this, each message gets a new one.
    pub fn message_id(self, id: &str) -> Self {
        Self { message_id: Some(id.into()), ..self }
    }

    /// Of an A2A message.
    pub fn text(self, text: &str) -> Self {
        Self { text: text.into(), ..self }
    }

    fn new(kind: Kind) -> Self {
        let (headers, extras) = Default::default();
        Self {
            kind,
            headers,
            id: None,
            params: json!({}),
            extras,
            task: None,
            message_id: None,
            text: "go".into(),
        }
    }

    pub(super) fn streams(&self) -> bool {
        matches!(self.kind, Kind::Send { streams: true } | Kind::Subscribe)
    }

    /// The HTTP verb, path and body. With no dialect, it is MCP.
    pub(super) fn spell(&self, dialect: Option<Dialect>, serial: u32) -> (&'static str, String, Vec<u8>) {
        let (mut params, task) = (self.params.clone(), self.task.as_deref().unwrap_or_default());
        let (old, new, path) = match &self.kind {
            Kind::Plain { verb, path, body } => return (verb, path.clone(), body.clone()),
            Kind::Rpc(method) => (&**method, &**method, String::new()),
            Kind::Send { streams: false } => ("message/send", "SendMessage", "message:send".into()),
            Kind::Send { streams: true } => {
                ("message/stream", "SendStreamingMessage", "message:stream".into())
            }
            Kind::GetTask => ("tasks/get", "GetTask", format!("tasks/{task}")),
            Kind::CancelTask => ("tasks/cancel", "CancelTask", format!("tasks/{task}:cancel")),
            Kind::Subscribe => ("tasks/resubscribe", "SubscribeToTask", format!("tasks/{task}:subscribe")),
        };
        if let Kind::Send { .. } = self.kind {
            let id = self.message_id.clone().unwrap_or_else(|| format!("message-{serial}"));
            params["message"] = json!({"messageId": id, "parts": [{"text": self.text}]});
            self.task.iter().for_each(|task| params["message"]["taskId"] = json!(task));
        } else if self.task.is_some() {
            params[if dialect.is_some() { "id" } else { "taskId" }] = json!(task);
        }
        if !self.extras.is_empty() {
            params[if dialect.is_some() { "metadata" } else { "_meta" }] = self.extras.clone().into();
        }
        let rpc = |method: &str| {
            json!({"jsonrpc": "2.0", "id": self.id, "method": method, "params": params}).to_string().into()
        };
        let rest = |path| match self.kind {
            Kind::GetTask => ("GET", path, Vec::new()),
            _ => ("POST", path, params.to_string().into()),
        };
        match dialect {
            None => ("POST", "/mcp".into(), rpc(old)),
            Some(Dialect::JsonRpc03) => ("POST", "/".into(), rpc(old)),
            Some(Dialect::JsonRpc10) => ("POST", "/".into(), rpc(new)),
            Some(Dialect::Rest03) => rest(format!("/v1/{path}")),
            Some(Dialect::Rest10) => rest(format!("/{path}")),
        }
    }
}

pub fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    let mut encoder = flate2::read::GzEncoder::new(plain, flate2::Compression::fast());
    std::io::Read::read_to_end(&mut encoder, &mut packed).unwrap();
    packed
}
