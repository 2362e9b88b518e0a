//! The lines of a recording: see `docs/recordings.md`. Every later release must read them.
//!
//! A new field needs a default, and a new kind of entry must be safe to pass over. Any other change
//! raises [`VERSION`]. Times are nanoseconds since the Unix epoch.

use std::{collections::BTreeMap, net::SocketAddr, ops::Not};

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{
    clues::{Clues, ModelEvent},
    names::*,
    place::Names,
};

pub const FORMAT: &str = "correlator-recording";
pub const VERSION: u64 = 1;

/// The first line.
#[derive(Serialize, Deserialize)]
pub struct Header {
    pub format: String,
    pub version: u64,
    /// The release that wrote it.
    #[serde(default)]
    pub release: String,
    #[serde(default)]
    pub host: String,
    /// Random, to know one recording that is given twice.
    #[serde(default)]
    pub id: String,
    /// The parts of a rotated recording have one id, and count from 0.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub part: u64,
    /// The number of the last line of the part before, if that one ended in order.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub after: u64,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl Header {
    pub fn new(host: &str, id: u64) -> Self {
        Self {
            format: FORMAT.into(),
            version: VERSION,
            release: env!("CARGO_PKG_VERSION").into(),
            host: host.into(),
            id: format!("{id:016x}"),
            part: 0,
            after: 0,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Line {
    /// Counts from 1, so that a missing line shows. The lines that frame a part have 0.
    pub sequence: u64,
    pub time: u64,
    #[serde(flatten)]
    pub entry: Entry,
}

impl Line {
    pub fn is_last(&self) -> bool {
        matches!(self.entry, Entry::End { .. })
    }

    /// Moves its own times, and not those of its spans.
    pub fn shift(&mut self, nanoseconds: i64) {
        self.time = self.time.saturating_add_signed(nanoseconds);
        if let Entry::Message { seen, .. } | Entry::Spans { seen: Some(seen), .. } = &mut self.entry {
            seen.began = seen.began.saturating_add_signed(nanoseconds);
        }
    }
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Entry {
    Message {
        seen: Sighting,
        route: Route,
        message: Box<Message>,
    },
    Forked {
        pid: u32,
        parent: u32,
    },
    Executed(Program),
    /// A program that ran before it was observed.
    Found(Program),
    /// More is known of a cgroup that programs have run in.
    Named {
        cgroup_path: String,
        names: Option<Box<Names>>,
    },
    /// Some of a process's traffic was missed.
    Unseen {
        pid: u32,
    },
    /// The libraries that a process has on disk, or that its requests name.
    Software {
        pid: u32,
        #[serde(flatten)]
        software: Software,
        #[serde(default, skip_serializing_if = "Not::not")]
        installed: bool,
    },
    /// With no name, the process has ended its test.
    Test {
        pid: u32,
        name: Option<CompactString>,
    },
    AgentCard {
        name: CompactString,
        authority: Token,
        agents: Vec<Token>,
    },
    Exited {
        pid: u32,
    },
    Spans {
        /// Absent if the gate received them.
        seen: Option<Sighting>,
        resources: Vec<Resource>,
        #[serde(default)]
        left_out: u32,
    },
    /// A step of the exchange with a model that has this number.
    Model {
        pid: u32,
        origin: u64,
        event: ModelEvent,
    },
    /// Traffic was missed, and it may have been anyone's.
    Blind,
    Gap {
        reason: GapReason,
        pid: Option<u32>,
        program: Option<CompactString>,
        bytes: Option<u64>,
    },
    /// All that happened before this time is above.
    Clock,
    /// From this time on, the wall clock is so many nanoseconds ahead of the times of lines. Spans have its times.
    ClockStep {
        ahead: i64,
    },
    End {
        /// From the tables of decoding, which a replay does not repeat.
        #[serde(default)]
        evictions: BTreeMap<String, u64>,
        command_exit: Option<u8>,
        /// The pid and the program of each descendant that outlived the command.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        left_running: Vec<(u32, CompactString)>,
    },
    /// The recording goes on in another part.
    Continued,
    #[serde(other)]
    Unknown,
}

#[derive(Serialize, Deserialize)]
pub struct Sighting {
    /// The time of the first byte; the line's is that of the last.
    pub began: u64,
    pub pid: u32,
    pub thread: u32,
    pub flow: Flow,
    pub stream: Token,
    pub channel: Channel,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub tls: bool,
    /// Plaintext whose socket is unknown.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub untied: bool,
    /// Written as standard output.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub printed: bool,
    /// Of TCP: this end's port, and its peer's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ports: Option<[u16; 2]>,
}

/// One direction of a pipe or connection, named alike from both ends.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Channel {
    Pipe(Token),
    Forward(Token),
    Backward(Token),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    Lines,
    Events,
    Http(Exchange),
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Exchange {
    pub id: u64,
    pub direction: Direction,
    pub authority: Token,
    pub endpoint: Token,
    pub address: Option<SocketAddr>,
    pub session: Option<Token>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub legacy_sse: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub grpc: bool,
    pub http2_stream: Option<u32>,
    pub last_event_id: Option<Token>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    Request(Box<Request>),
    Reply(Reply),
    Cancel { id: RpcId },
    TaskNews { protocol: Protocol, task: Task },
    Response { status: u16, streams: bool, session: SessionNews },
    Deserted,
    ExchangeEnd { ending: BodyEnd, ends_session: bool, last_event_id: Option<Token> },
    Hangup,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum RpcId {
    Number(serde_json::Number),
    Text(CompactString),
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub protocol: Protocol,
    pub role: Role,
    pub method: CompactString,
    pub tool: Option<CompactString>,
    pub id: Option<RpcId>,
    pub direction: Option<Direction>,
    pub meta: Option<Context>,
    pub header: Option<Context>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub baggage: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub unknown_headers: bool,
    pub message_id: Option<CompactString>,
    pub task_id: Option<CompactString>,
    #[serde(default)]
    pub content: Token,
    pub spelling: Option<Token>,
    pub agent: Option<Token>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub streams: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub stateless: bool,
    pub request_state: Option<Token>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub resume_nonce: bool,
    pub task_status: Option<TaskState>,
    pub memory: Option<Memory>,
    pub client: Option<Client>,
    pub websocket: Option<WebSocketServer>,
    pub clues: Option<Clues>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct WebSocketServer {
    pub endpoint: Token,
    pub address: Option<SocketAddr>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Client {
    pub name: Option<CompactString>,
    #[serde(flatten)]
    pub software: Software,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Software {
    pub language: Option<Language>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub libraries: BTreeMap<CompactString, CompactString>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Context {
    /// Of another format, as W3C would spell it.
    pub traceparent: Box<str>,
    pub tracestate: Option<Box<str>>,
    /// Malformed text is not always kept, so its flaw cannot be found again.
    pub traceparent_flaw: Option<Box<str>>,
    pub tracestate_flaw: Option<Box<str>>,
    /// Absent for W3C's.
    pub format: Option<Format>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub undecided: bool,
    pub alternative: Option<Box<Self>>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub id: Option<RpcId>,
    pub outcome: Outcome,
    pub failure: Option<Failure>,
    pub task: Option<Task>,
    pub request_state: Option<Token>,
    pub entries: Option<Entries>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub memory_server: bool,
    /// Empty for an SDK's default.
    pub server_name: Option<CompactString>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub blames_session: bool,
    pub origin: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    Tool,
    JsonRpc(i32),
    Http(u16),
    Grpc(u8),
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Task {
    pub id: CompactString,
    pub state: TaskState,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub snapshot: bool,
    #[serde(default)]
    pub status: Token,
    pub context_id: Option<Token>,
}

#[derive(Serialize, Deserialize)]
pub struct Memory {
    pub kind: MemoryKind,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub generic_name: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub echoed: bool,
    #[serde(default)]
    pub entries: Entries,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entries {
    pub names: Vec<Token>,
    pub facts: Vec<Fact>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Fact {
    pub name: Option<Token>,
    pub content: Token,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Program {
    pub pid: u32,
    pub parent: u32,
    pub name: CompactString,
    pub service: Option<CompactString>,
    /// Its variables name the service.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub configured: bool,
    pub language: Option<Language>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub worker: bool,
    #[serde(default)]
    pub command: Token,
    #[serde(default)]
    pub cgroup_id: u64,
    pub cgroup_path: Option<String>,
    pub names: Option<Box<Names>>,
    pub environment: Option<Context>,
    /// If false, a missing variable proves nothing.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub whole_environment: bool,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Resource {
    #[serde(default)]
    pub attributes: Token,
    pub host: Option<Token>,
    pub service: Option<CompactString>,
    pub language: Option<Language>,
    pub spans: Vec<Span>,
}

#[derive(Serialize, Deserialize)]
pub struct SpanIds {
    pub trace_id: Hex<16>,
    pub span_id: Hex<8>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Span {
    #[serde(flatten)]
    pub ids: SpanIds,
    pub parent_id: Option<Hex<8>>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub remote_parent: bool,
    pub kind: SpanKind,
    pub start: u64,
    pub end: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<SpanIds>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub unknown_links: bool,
    pub labels: Option<Box<Labels>>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Labels {
    pub method: Option<Method>,
    pub resembles: Option<Protocol>,
    pub request_id: Option<CompactString>,
    pub tool: Option<CompactString>,
    pub message_id: Option<CompactString>,
    pub session: Option<Token>,
    pub task_id: Option<CompactString>,
    pub task_state: Option<TaskState>,
    pub task_status: Option<TaskState>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub resume_nonce: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub writes_memory: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub posts_or_deletes: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub uses_database: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub runs_tool: bool,
    pub client_port: Option<u16>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mentions: Vec<Token>,
}

#[derive(Serialize, Deserialize)]
pub struct Method {
    pub protocol: Protocol,
    pub role: Role,
    pub name: CompactString,
}
