//! What is kept of the application's spans: their place in the tree, and the call or task that they name.
//! Names and other attributes can hold payloads, and are not kept.

use std::rc::Rc;

use compact_str::{CompactString, format_compact};
use thin_vec::ThinVec;

use super::{
    context::{Parent, SpanId},
    digest::Digest,
    host::{Host, HostPid},
    message::{Protocol, Request, Role, TaskState},
    software::Language,
    time::Time,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Protobuf,
    Json,
}

/// The spans of one OTLP request.
#[derive(Debug, Default)]
pub struct Export {
    pub spans: Vec<Span>,
    /// How many more there were than one request may have.
    pub excess: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpanKind {
    Client,
    Server,
    Other,
}

#[derive(Debug, Default)]
pub struct Resource {
    pub digest: Digest,
    pub host: Option<Digest>,
    pub service: Option<CompactString>,
    pub language: Option<Language>,
    pub seen_on: Host,
    /// Of the process that exported it. A span can be judged after that has exited.
    pub place: std::cell::OnceCell<Rc<super::place::Place>>,
}

impl Resource {
    /// Its `service.name`, unless that is an SDK's default.
    pub fn chosen_name(&self) -> Option<&CompactString> {
        self.service.as_ref().filter(|name| !name.is_empty() && !name.starts_with("unknown_service"))
    }
}

#[derive(Clone, Debug)]
pub struct Span {
    pub id: Parent,
    pub parent: Option<SpanId>,
    /// Its SDK says that the parent is of another process.
    pub has_remote_parent: bool,
    pub kind: SpanKind,
    /// By the application's clock.
    pub start: Time,
    pub end: Time,
    pub links: ThinVec<Parent>,
    pub has_unknown_links: bool,
    pub resource: Rc<Resource>,
    /// The process that was seen to export it.
    pub exporter: Option<HostPid>,
    pub labels: Option<Rc<Labels>>,
}

/// What its attributes say of MCP, A2A, memory and models.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels {
    pub method: Option<(Protocol, Role, CompactString)>,
    /// With no such attribute, its name or `rpc.method` is that of an operation of this protocol.
    pub resembles: Option<Protocol>,
    pub request_id: Option<CompactString>,
    pub tool: Option<CompactString>,
    pub message_id: Option<CompactString>,
    pub session: Option<Digest>,
    pub task_id: Option<CompactString>,
    pub task_state: Option<TaskState>,
    pub task_status: Option<TaskState>,
    pub has_resume_nonce: bool,
    pub writes_memory: bool,
    pub posts_or_deletes: bool,
    pub uses_database: bool,
    /// It says that it is the run of a tool.
    pub runs_tool: bool,
    /// Of the client whose HTTP request it serves.
    pub client_port: Option<u16>,
    /// The ids of a model's replies and asks, and the arguments of asks.
    pub mentions: Vec<Digest>,
}

/// What a call is known by. Only a message id is unique; the other is, within a session and a moment.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum CallName {
    Message(CompactString),
    Request { method: CompactString, id: CompactString },
}

impl CallName {
    pub fn all_of(request: &Request) -> impl Iterator<Item = Self> + use<> {
        let by_id = |id: &_| Self::Request { method: request.method.clone(), id: format_compact!("{id}") };
        request
            .id
            .as_ref()
            .map(by_id)
            .into_iter()
            .chain(request.message_id.as_deref().cloned().map(Self::Message))
    }
}

impl Span {
    pub fn parent(&self) -> Option<Parent> {
        self.parent.map(|span| Parent { span, ..self.id })
    }

    pub fn labels(&self) -> &Labels {
        static NONE: Labels = Labels {
            method: None,
            resembles: None,
            request_id: None,
            tool: None,
            message_id: None,
            session: None,
            task_id: None,
            task_state: None,
            task_status: None,
            has_resume_nonce: false,
            writes_memory: false,
            posts_or_deletes: false,
            uses_database: false,
            runs_tool: false,
            client_port: None,
            mentions: Vec::new(),
        };
        self.labels.as_deref().unwrap_or(&NONE)
    }

    /// Where it was exported or, failing that, received.
    pub fn seen_on(&self) -> Host {
        self.exporter.map_or(self.resource.seen_on, |exporter| exporter.host)
    }

    pub fn role(&self) -> Option<Role> {
        self.labels().method.as_ref().map(|(_, role, _)| *role)
    }

    /// Whether it says anything of an operation, if not of which.
    pub fn may_be_of_operation(&self) -> bool {
        let Labels { tool, resembles, .. } = self.labels();
        self.role().map_or(tool.is_some() || resembles.is_some(), |role| role == Role::Operation)
    }

    /// Whether nothing that it says is untrue of the request.
    pub fn fits(&self, request: &Request) -> bool {
        let labels = self.labels();
        labels.method.as_ref().is_none_or(|(.., method)| *method == request.method)
            && labels.tool.as_ref().is_none_or(|tool| Some(tool) == request.tool.as_ref())
            && labels.resembles.is_none_or(|protocol| protocol == request.protocol)
    }

    pub fn call_name(&self) -> Option<CallName> {
        let labels = self.labels.as_deref()?;
        labels.message_id.clone().map(CallName::Message).or_else(|| {
            Some(CallName::Request {
                method: labels.method.as_ref()?.2.clone(),
                id: labels.request_id.clone()?,
            })
        })
    }

    /// The name of its call, if that may be one that does work.
    pub fn operation_name(&self) -> Option<CallName> {
        if self.role().is_none_or(|role| role == Role::Operation) { self.call_name() } else { None }
    }

    /// The name of the call that it serves, if it is a server span.
    pub fn callee_name(&self) -> Option<CallName> {
        if self.kind == SpanKind::Server { self.call_name() } else { None }
    }

    /// As far as can be told: with no exporter seen, two processes with equal resources look like one.
    pub fn shares_process_with(&self, other: &Self) -> bool {
        self.resource.digest == other.resource.digest
            && self.exporter.zip(other.exporter).is_none_or(|(one, other)| one == other)
    }
}
