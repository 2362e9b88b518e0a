//! What an HTTP request's head says: which server and session it is for, and what kind of request it is.

use compact_str::CompactString;

use super::servers::{self, Servers};
use crate::{
    decode::{
        content::{Surroundings, credentials},
        digest::Digester,
        framing::{
            headers::{header, may_be_grpc, mentions, size_of_headers},
            json::name,
        },
        models,
        naming::{agent_card, user_agent},
        protocols::{
            a2a,
            carrier::Carried,
            grpc_shapes,
            parser::{Bodies, HttpHead},
            registry,
        },
        spans,
    },
    wire::{Address, Digest, Endpoints, Flow, Position, Protocol, Request, Role, Server, Software},
};

/// A longer text or form is an upload, which is served from its first byte.
const MAX_TYPED: u32 = 256 << 10;

pub struct Head {
    pub server: Server,
    pub session: Option<Digest>,
    pub is_legacy_sse: bool,
    pub verb: Verb,
    pub carried: Carried,
    /// What the request is, unless its body turns out to be JSON-RPC.
    pub request: Request,
    /// Present if a protocol has taken the request for a call of its own.
    pub bodies: Option<Box<dyn Bodies>>,
    pub is_grpc_export: bool,
    /// Its path is unknown, so only its body can tell whether it is gRPC, and of which method.
    pub awaits_shape: bool,
    pub last_event_id: Option<Digest>,
    pub size: u64,
    pub query: Digest,
    pub surroundings: Surroundings,
    pub purpose: Purpose,
    /// What the `User-Agent` of a request that may open a session says, as its server reads it.
    pub client: Option<Software>,
    /// Of a plain request that is searched for content: its path and query, and the kind of its body.
    pub searched: Option<(CompactString, Typed)>,
}

/// What else a client may send, which no protocol has taken for a call.
pub enum Purpose {
    None,
    MayPrompt,
    MayPoll,
    /// With the path under which the agent lives.
    AgentCard(CompactString),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Typed {
    Json,
    Text,
    Form,
}

impl Typed {
    fn of(headers: &[httparse::Header]) -> Self {
        let length = header(headers, "content-length").and_then(|it| str::from_utf8(it).ok()?.parse().ok());
        let kind = header(headers, "content-type");
        match length {
            Some(1..=MAX_TYPED) if mentions(kind, "x-www-form-urlencoded") => Self::Form,
            Some(1..=MAX_TYPED) if kind.is_none() || mentions(kind, "text/plain") => Self::Text,
            _ => Self::Json,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Get,
    Head,
    Delete,
    Connect,
    Other,
}

impl Head {
    pub fn read(head: &httparse::Request, at: &Position, servers: &mut Servers, digester: &Digester) -> Self {
        let (method, headers) = (head.method.unwrap_or_default(), &*head.headers);
        let (path, query) = servers::split_target(head.path.unwrap_or_default());
        let server = servers.identify(at, header(headers, "host"), path, digester);
        let content_type = header(headers, "content-type");
        let mut carried = Carried::from_headers(headers);
        let wants_events = || mentions(header(headers, "accept"), "text/event-stream");

        let session_id = header(headers, "mcp-session-id");
        let by_header = session_id.map(|id| digester.of(id));
        carried.shared_session = session_id.and_then(|id| digester.shared_session(id));
        let by_url = match (by_header, method) {
            (None, "POST") => servers.legacy_session(&server, (path, query), wants_events(), digester),
            _ => None,
        };

        if a2a::is_advertised(path, headers) {
            servers.note_a2a(&server);
        }
        let asked = HttpHead { method, path, content_type, server_speaks_a2a: servers.speaks_a2a(&server) };
        let (mut request, bodies) = match registry::ask(|parser| parser.http_call(&asked, digester)) {
            Some(call) => (call.request, Some(call.bodies)),
            None => {
                let role = match method {
                    _ if carried.is_mcp => Role::Other,
                    "GET" if wants_events() => Role::Other,
                    "CONNECT" => Role::Other,
                    "GET" | "HEAD" | "OPTIONS" => Role::Fetch,
                    _ => grpc_housekeeping(path).unwrap_or(Role::Work),
                };
                (Request::new(Protocol::Http, role, &name(method.as_bytes())), None)
            }
        };
        let fields = headers.iter().flat_map(|header| [header.name.as_bytes(), header.value]);
        request.spelling = digester.texts([method, path, query].map(str::as_bytes).into_iter().chain(fields));
        request.header = carried.context.clone();
        carried.annotate(&mut request);
        let purpose = match (at.flow, method) {
            _ if carried.is_mcp || bodies.is_some() => Purpose::None,
            (Flow::Write, "POST") if models::may_be_prompt(path) => Purpose::MayPrompt,
            (Flow::Write, "GET") if models::is_poll(path) => Purpose::MayPoll,
            (_, "GET") if let Some(base) = agent_card::base(path) => Purpose::AgentCard(base),
            _ => Purpose::None,
        };
        let is_plain = !carried.is_mcp && bodies.is_none();
        let credentials = credentials::of_headers(headers, digester);
        let searched = (is_plain && (at.flow == Flow::Read || !request.is_bare() || !credentials.is_empty()))
            .then(|| (head.path.unwrap_or_default().into(), Typed::of(headers)));
        let client_port = match at.ends {
            Endpoints::Socket { peer: Address::Tcp { port, .. }, .. } if !at.is_untied() => Some(port),
            _ => None,
        };
        let may_open = at.flow == Flow::Read && method == "POST" && by_header.is_none() && wants_events();
        Self {
            client: may_open.then(|| header(headers, "user-agent").map(user_agent::read)).flatten(),
            surroundings: Surroundings { credentials, client_port },
            purpose,
            searched,
            server,
            session: by_header.or(by_url),
            is_legacy_sse: by_url.is_some(),
            verb: Verb::of(method),
            carried,
            request,
            bodies,
            is_grpc_export: spans::is_grpc_export(path, content_type),
            awaits_shape: head.path.is_none() && may_be_grpc(content_type),
            last_event_id: if method == "GET" {
                header(headers, "last-event-id").map(|id| digester.of(id))
            } else {
                None
            },
            size: size_of_headers(headers),
            query: digester.of(query),
        }
    }

    /// Takes the method from the shape of the first gRPC message, and returns whether that is known.
    pub fn learn_from_shape(&mut self, message: &[u8], digester: &Digester) -> bool {
        let Some(path) = grpc_shapes::path_of(message) else { return false };
        let asked = HttpHead { method: "POST", path, content_type: None, server_speaks_a2a: false };
        if let Some(call) = registry::ask(|parser| parser.http_call(&asked, digester)) {
            let (spelling, header) = (self.request.spelling, self.carried.context.clone());
            self.request =
                Request { spelling, header, streams: true, has_unknown_headers: true, ..call.request };
            self.carried.annotate(&mut self.request);
            self.bodies = Some(Box::new(grpc_shapes::Guessed(call.bodies)));
        }
        self.is_grpc_export = spans::is_grpc_export(path, None);
        (self.purpose, self.searched) = (Purpose::None, None);
        true
    }

    pub fn is_grpc(&self) -> bool {
        self.is_grpc_export || self.bodies.as_ref().is_some_and(|bodies| bodies.is_grpc())
    }
}

impl Verb {
    fn of(method: &str) -> Self {
        match method {
            "GET" => Self::Get,
            "HEAD" => Self::Head,
            "DELETE" => Self::Delete,
            "CONNECT" => Self::Connect,
            _ => Self::Other,
        }
    }
}

/// Health checks and reflection are POSTs like any call, and cause no work.
fn grpc_housekeeping(path: &str) -> Option<Role> {
    let (service, method) = path.strip_prefix("/grpc.")?.split_once('/')?;
    let is_standard = ["health.", "reflection.", "channelz."].iter().any(|name| service.starts_with(name));
    is_standard.then_some(if method == "Check" { Role::Fetch } else { Role::Other })
}
