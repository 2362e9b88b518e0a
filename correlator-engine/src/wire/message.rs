//! Messages, with their identity and context and no payload.

use std::{fmt, net::SocketAddr, rc::Rc};

use compact_str::CompactString;
use serde::Serialize;
use smallvec::SmallVec;

use super::{
    call::{Direction, Failure, Outcome},
    clues::{Clues, Origin},
    context::{Context, Parent, TraceId},
    digest::Digest,
    software::ClientInfo,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Mcp,
    A2a,
    /// JSON-RPC with a method of neither protocol. It is MCP if its peer is known to speak that.
    Unknown,
    /// Any other HTTP request. These are witnesses, and never reported as calls.
    Http,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Opener,
    /// Does work, so its context is judged, and its receiver is serving it.
    Operation,
    /// Asks for a task's present state.
    Poll,
    /// A plain HTTP request that may be the cause of operations.
    Work,
    /// A plain HTTP request that only fetches, as a health check does.
    Fetch,
    /// Listings, pings, subscriptions and the like.
    Other,
}

/// A JSON-RPC id.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub enum RpcId {
    Number(serde_json::Number),
    Text(CompactString),
}

impl fmt::Display for RpcId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub protocol: Protocol,
    pub role: Role,
    pub method: CompactString,
    pub tool: Option<CompactString>,
    pub id: Option<RpcId>,
    /// Absent for a method that either side may send.
    pub direction: Option<Direction>,
    /// In `_meta`, or in A2A's `metadata`.
    pub meta: Option<Rc<Context>>,
    pub header: Option<Rc<Context>>,
    /// Either carrier has `baggage` that is meant to travel on.
    pub has_baggage: bool,
    /// Some of its HTTP/2 headers could not be read, so what it seems to lack proves nothing.
    pub has_unknown_headers: bool,
    /// What most requests lack is boxed, since many requests are kept.
    pub message_id: Option<Box<CompactString>>,
    pub task_id: Option<Box<CompactString>>,
    /// Of the arguments or URI, whatever their key order and spacing.
    pub content: Digest,
    /// Of its text and of the HTTP head around it, as they were spelt. Zero if unknown.
    pub spelling: Digest,
    /// Which of the A2A agents at its server it is for, by URL and tenant. Zero if unknown.
    pub agent: Digest,
    /// Answered by a stream of results, and not by one.
    pub streams: bool,
    /// Of MCP 2026-07-28, where closing the response stream cancels the call.
    pub is_stateless: bool,
    pub has_resume_nonce: bool,
    pub task_status: Option<TaskState>,
    pub memory: Option<Box<MemoryAccess>>,
    pub extras: Option<Box<McpExtras>>,
    /// Of the end that saw it.
    pub clues: Option<Rc<Clues>>,
}

/// What few MCP requests have.
#[derive(Clone, Debug, Default)]
pub struct McpExtras {
    /// The `requestState` with which it repeats a call that asked for input.
    pub resumes: Option<Digest>,
    /// Of its session's id, alike on every host. Present only if join records are made.
    pub shared_session: Option<Digest>,
    /// Only of an opener.
    pub client: Option<ClientInfo>,
    /// Present if it went over a WebSocket.
    pub websocket: Option<Rc<WebSocketServer>>,
}

/// The end of a WebSocket that accepted it.
#[derive(Debug)]
pub struct WebSocketServer {
    /// Host, port and path.
    pub endpoint: Digest,
    /// Absent for a Unix socket.
    pub address: Option<SocketAddr>,
}

impl Request {
    pub fn new(protocol: Protocol, role: Role, method: &str) -> Self {
        Self {
            protocol,
            role,
            method: method.into(),
            tool: None,
            id: None,
            direction: None,
            meta: None,
            header: None,
            has_baggage: false,
            has_unknown_headers: false,
            message_id: None,
            task_id: None,
            content: Digest::default(),
            spelling: Digest::default(),
            agent: Digest::default(),
            streams: false,
            is_stateless: false,
            has_resume_nonce: false,
            task_status: None,
            memory: None,
            extras: None,
            clues: None,
        }
    }

    /// Plain HTTP is no call in the user's sense.
    pub fn has_record(&self) -> bool {
        self.protocol != Protocol::Http
    }

    pub fn resumes(&self) -> Option<Digest> {
        self.extras.as_ref()?.resumes
    }

    pub fn client(&self) -> Option<&ClientInfo> {
        self.extras.as_ref()?.client.as_ref()
    }

    pub fn websocket(&self) -> Option<&WebSocketServer> {
        self.extras.as_ref()?.websocket.as_deref()
    }

    pub fn writes_memory(&self) -> bool {
        self.memory.as_ref().is_some_and(|access| access.kind == MemoryKind::Write)
    }

    pub fn cancels_task(&self) -> bool {
        matches!(self.method.as_str(), "CancelTask" | "tasks/cancel")
    }

    /// The call's context: that of `_meta`, else that of the header.
    pub fn context(&self) -> Option<&Rc<Context>> {
        let mut both = self.meta.iter().chain(&self.header);
        both.find(|context| !context.is_placeholder()).or(self.meta.as_ref()).or(self.header.as_ref())
    }

    /// It has no context, well formed or not, that is meant to name a span.
    pub fn is_bare(&self) -> bool {
        self.context().is_none_or(|context| context.is_placeholder())
    }

    /// The well-formed contexts, `_meta`'s first.
    pub fn carriers(&self) -> impl Iterator<Item = (Parent, &Rc<Context>)> {
        self.meta.iter().chain(&self.header).filter_map(|context| Some((context.traced_parent()?, context)))
    }

    /// The traces of its carriers, each once.
    pub fn traces(&self) -> impl Iterator<Item = TraceId> + use<> {
        let [meta, header] = [&self.meta, &self.header].map(|it| Some(it.as_ref()?.traced_parent()?.trace));
        meta.into_iter().chain(header.filter(|&header| Some(header) != meta))
    }

    /// Every context that it has, in any format.
    pub fn contexts(&self) -> impl Iterator<Item = &Rc<Context>> {
        self.meta.iter().chain(&self.header).flat_map(Context::each)
    }

    /// All that its receiver may rightly continue. Its sender is judged by [`Self::carriers`] alone.
    pub fn offers(&self) -> impl Iterator<Item = (Parent, &Rc<Context>)> {
        self.contexts().filter_map(|context| Some((context.traced_parent()?, context)))
    }

    /// The traces of those, each once.
    pub fn offered_traces(&self) -> SmallVec<[TraceId; 2]> {
        let mut traces = SmallVec::new();
        for (Parent { trace, .. }, _) in self.offers() {
            if !traces.contains(&trace) {
                traces.push(trace);
            }
        }
        traces
    }

    /// Whether work in this trace continues it.
    pub fn is_continued_by(&self, trace: TraceId) -> bool {
        self.offers().any(|(own, _)| trace.continues(own.trace))
    }

    /// What its protocol calls the carrier in the message.
    pub fn meta_name(&self) -> &'static str {
        if self.protocol == Protocol::A2a { "metadata" } else { "_meta" }
    }

    /// Whether the two ask the same under one id, whatever HTTP requests carry them.
    pub fn repeats(&self, other: &Self) -> bool {
        let ask = |it: &Self| (it.content, it.meta.as_ref().map(|meta| meta.parent));
        ask(self) == ask(other)
            && (&self.id, &self.method, &self.tool) == (&other.id, &other.method, &other.tool)
            && (&self.message_id, &self.task_id) == (&other.message_id, &other.task_id)
    }

    /// Whether it is the other, byte for byte.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        // The spelling of a long message leaves out its middle.
        fn meta(it: &Request) -> Option<impl PartialEq> {
            it.meta.as_ref().map(|meta| (meta.traceparent(), &meta.tracestate))
        }
        self.spelling == other.spelling
            && self.spelling != Digest::default()
            && self.repeats(other)
            && meta(self) == meta(other)
    }

    /// Whether it is `inbound` passed on: the same message, or the same tool and arguments.
    pub fn relays(&self, inbound: &Self) -> bool {
        if self.message_id.is_some() {
            return self.message_id == inbound.message_id;
        }
        // A gateway offers its servers' tools under prefixed names.
        let same_tool = self.tool.as_ref().zip(inbound.tool.as_ref()).is_some_and(|(sent, received)| {
            received
                .strip_suffix(sent.as_str())
                .is_some_and(|prefix| !prefix.ends_with(char::is_alphanumeric))
        });
        same_tool && self.method == inbound.method && self.content == inbound.content
    }
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub id: Option<RpcId>,
    /// `Unanswered` for text that looks like a reply and cannot be read as one.
    pub outcome: Outcome,
    pub failure: Option<Failure>,
    pub task: Option<TaskReport>,
    /// The `requestState` of a result that asks for input.
    pub pauses: Option<Digest>,
    /// The memory entries that it holds, if it answers a memory operation with any.
    pub entries: Option<Box<Entries>>,
    /// The server introduces itself by a name with "memory" in it.
    pub is_from_memory_server: bool,
    /// The name in its `serverInfo`. Empty if that is an SDK's default.
    pub server_name: Option<Box<CompactString>>,
    /// It is an error which says that the session is unknown, or not initialised.
    pub blames_session: bool,
    /// At its reader, if it brings a distinctive value.
    pub origin: Option<Origin>,
}

impl Reply {
    pub fn new(id: Option<RpcId>, outcome: Outcome) -> Self {
        Self {
            id,
            outcome,
            failure: None,
            task: None,
            pauses: None,
            entries: None,
            is_from_memory_server: false,
            server_name: None,
            blames_session: false,
            origin: None,
        }
    }

    pub fn failed(id: Option<RpcId>, failure: Option<Failure>) -> Self {
        Self { failure, ..Self::new(id, Outcome::Error) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskState {
    Unknown,
    Active,
    Interrupted,
    Completed,
    Failed,
    Cancelled,
    Rejected,
}

impl TaskState {
    pub fn is_terminal(self) -> bool {
        !matches!(self, Self::Unknown | Self::Active | Self::Interrupted)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Active => "working",
            Self::Interrupted => "interrupted",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Rejected => "rejected",
        }
    }
}

#[derive(Clone, Debug)]
pub struct TaskReport {
    pub id: CompactString,
    pub state: TaskState,
    /// The whole task as it stood, and not news of a change.
    pub is_snapshot: bool,
    /// Of the whole status, to know a replayed event from a new one.
    pub status: Digest,
    /// Of A2A's `contextId`, which names the conversation that the task belongs to. Zero if it has none.
    pub conversation: Digest,
}

impl TaskReport {
    /// A message that answers in the place of a task may still name it. Like the whole task, it is all of the reply.
    pub fn of_message(self) -> Self {
        Self { is_snapshot: true, ..self }
    }

    pub fn conversation(&self) -> Option<Digest> {
        Some(self.conversation).filter(|&id| id != Digest::default())
    }

    pub fn is_of_message(&self) -> bool {
        self.is_snapshot && self.state == TaskState::Unknown && self.status == Digest::default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    Write,
    Delete,
    Read,
}

#[derive(Clone, Debug)]
pub struct MemoryAccess {
    pub kind: MemoryKind,
    /// The tool's name is so common that it means memory only on a server known by its other traits.
    pub is_generic: bool,
    /// The reply lists what was really stored, which may be less than was asked.
    pub is_echoed: bool,
    pub entries: Entries,
}

#[derive(Clone, Debug, Default)]
pub struct Entries {
    pub names: SmallVec<[Digest; 2]>,
    pub facts: SmallVec<[Fact; 2]>,
}

/// One piece of content, under its entry's name if that has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fact {
    pub name: Option<Digest>,
    pub content: Digest,
}

#[derive(Clone, Debug)]
pub enum Message {
    Request(Rc<Request>),
    Reply(Reply),
    Cancel(RpcId),
    /// A notification of a task's state.
    Task(Protocol, TaskReport),
    /// The head of an HTTP response. Its route has the session that it assigns.
    Response {
        status: u16,
        is_stream: bool,
        session: SessionNews,
    },
    /// The client stopped listening; the server may still answer.
    Deserted,
    /// The last of an HTTP response, whether or not all of it came.
    ExchangeEnd {
        ending: BodyEnd,
        ends_session: bool,
        /// The id of its last event. With one, a client can resume the stream.
        last_event: Option<Digest>,
    },
    /// This end is done with the channel. Only a hint, since a duplicate descriptor may live on.
    Hangup,
}

/// How an HTTP body ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BodyEnd {
    Whole,
    /// It was cut short. For a response, that was the client's doing, as far as this end can tell.
    Cut,
    /// The server broke off its response.
    Broken,
    /// We lost track of it, which says nothing of what its ends did.
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionNews {
    None,
    Assigned,
    /// The server has agreed to end it.
    Deleted,
    /// The server no longer knows it.
    Refused,
}
