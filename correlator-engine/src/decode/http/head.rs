//! What an HTTP request's head says: which server and session it is for, and what kind of request it is.

use super::grpc;
use crate::{
    decode::{
        digest::Digester,
        framing::headers::{header, mentions},
        protocols::{a2a, carrier::Carried},
    },
    table::{Evictions, Table},
    wire::{Address, Digest, Endpoints, Flow, Position, Protocol, Request, Role, Server},
};

const MAX_SERVERS: usize = 16_384;

/// What earlier traffic has shown about servers.
pub struct Servers {
    speak_a2a: Table<Digest, ()>,
    /// URLs that the 2024 transport announced, in a form of the server's own.
    announced: Table<(Digest, Digest), ()>,
}

pub struct Head {
    pub server: Server,
    pub session: Option<Digest>,
    pub is_legacy_sse: bool,
    pub verb: Verb,
    pub grpc: Option<grpc::Method>,
    pub carried: Carried,
    /// What the request is, unless its body turns out to be JSON-RPC.
    pub request: Request,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Get,
    Head,
    Delete,
    Connect,
    Other,
}

impl Servers {
    pub fn new() -> Self {
        Self {
            speak_a2a: Table::new("A2A servers", MAX_SERVERS),
            announced: Table::new("SSE endpoints", MAX_SERVERS),
        }
    }

    pub fn read(&mut self, head: &httparse::Request, at: &Position, digester: &Digester) -> Head {
        let (method, headers) = (head.method.unwrap_or_default(), &*head.headers);
        let (path, query) = split_target(head.path.unwrap_or_default());
        let server = server(at, at.flow == Flow::Read, header(headers, "host"), path, digester);
        let carried = Carried::from_headers(headers);
        let wants_events = mentions(header(headers, "accept"), "text/event-stream");

        let by_header = header(headers, "mcp-session-id").map(|id| digester.of(id));
        let by_url = (by_header.is_none() && method == "POST" && !wants_events).then(|| {
            let (session, is_conventional) = session_in_url(path, query, digester);
            (is_conventional || self.announced.touch(&(server.authority, session)).is_some())
                .then_some(session)
        });
        let verb = match method {
            "GET" => Verb::Get,
            "HEAD" => Verb::Head,
            "DELETE" => Verb::Delete,
            "CONNECT" => Verb::Connect,
            _ => Verb::Other,
        };
        let role = match method {
            _ if carried.is_mcp => Role::Other,
            "GET" if wants_events => Role::Other,
            "CONNECT" => Role::Other,
            "GET" | "HEAD" | "OPTIONS" => Role::Fetch,
            _ => grpc::housekeeping(path).unwrap_or(Role::Work),
        };

        let rest = a2a::rest(method, path);
        if header(headers, "a2a-version").is_some() || path.ends_with("/.well-known/agent-card.json") {
            self.note_a2a(&server);
        }
        let rest = rest.filter(|rest| !rest.is_ambiguous || self.speak_a2a.get(&server.authority).is_some());
        let grpc = grpc::Method::of(path, header(headers, "content-type"));
        let known = match grpc {
            Some(grpc::Method::A2a(method)) => method.request(),
            _ => rest.map(|rest| rest.request),
        };
        let mut request = known.unwrap_or_else(|| Request::new(Protocol::Http, role, ""));
        if request.protocol == Protocol::Http {
            request.method = crate::decode::json::name(method.as_bytes());
        }
        request.header = carried.context.clone();
        carried.annotate(&mut request);
        let by_url = by_url.flatten();
        Head {
            server,
            session: by_header.or(by_url),
            is_legacy_sse: by_url.is_some(),
            verb,
            grpc,
            carried,
            request,
        }
    }

    pub fn note_a2a(&mut self, server: &Server) {
        self.speak_a2a.insert(server.authority, ());
    }

    /// Returns the session that an `endpoint` event opens.
    pub fn announce(&mut self, server: &Server, url: &[u8], digester: &Digester) -> Digest {
        let url = String::from_utf8_lossy(url);
        let (path, query) = split_target(&url);
        let (session, is_conventional) = session_in_url(path, query, digester);
        if !is_conventional {
            self.announced.insert((server.authority, session), ());
        }
        session
    }

    pub fn report(&self, evictions: &mut Evictions) {
        self.speak_a2a.report(evictions);
        self.announced.report(evictions);
    }
}

/// Named alike from both ends, and over all connections to it.
pub fn server(at: &Position, is_local: bool, host: Option<&[u8]>, path: &str, digester: &Digester) -> Server {
    let end = match at.ends {
        Endpoints::Socket { local, peer } => Some(if is_local { local } else { peer }),
        Endpoints::Pipe => None,
    };
    let (authority, address) = match end {
        // `localhost`, `127.0.0.1` and `::1` are one server.
        Some(Address::Tcp { address, namespace }) if address.ip().is_loopback() => {
            let virtual_host = host.filter(|host| !names_loopback(host)).map(<[u8]>::to_ascii_lowercase);
            (digester.of((namespace, address.port(), virtual_host)), Some(address))
        }
        // A name may resolve to several addresses.
        Some(Address::Tcp { address, .. }) if let Some(host) = host => {
            (digester.of((address.port(), host.to_ascii_lowercase())), Some(address))
        }
        Some(Address::Tcp { address, .. }) => (digester.of(address), Some(address)),
        Some(Address::Unix { socket, name }) => (digester.of(if name == 0 { socket } else { name }), None),
        None => (Digest::default(), None),
    };
    Server { authority, endpoint: digester.of((authority, path.trim_end_matches('/'))), address }
}

fn names_loopback(host: &[u8]) -> bool {
    ["localhost", "127.", "[::1]", "0.0.0.0"].iter().any(|name| mentions(host.get(..name.len()), name))
}

/// The path and query, also of the whole URL that a proxy is sent.
fn split_target(target: &str) -> (&str, &str) {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let after_scheme =
        path.split_once("://").map(|(_, rest)| rest.find('/').map_or("", |slash| &rest[slash..]));
    (after_scheme.unwrap_or(path), query)
}

/// Also says whether it is the parameter that the official SDKs use, which needs no announcement.
fn session_in_url(path: &str, query: &str, digester: &Digester) -> (Digest, bool) {
    let is_session =
        |key: &str| key.eq_ignore_ascii_case("session_id") || key.eq_ignore_ascii_case("sessionid");
    match query.split('&').filter_map(|pair| pair.split_once('=')).find(|(key, _)| is_session(key)) {
        Some((_, id)) => (digester.of(id), true),
        None => (digester.of((path.rsplit('/').next(), query)), false),
    }
}
