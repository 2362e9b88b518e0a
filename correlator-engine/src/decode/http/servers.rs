//! Names a server alike from both ends, and remembers what earlier traffic has shown about it.

use std::net::SocketAddr;

use crate::{
    decode::{digest::Digester, framing::headers::mentions},
    table::{Ledger, Table},
    wire::{Address, Digest, Endpoints, Flow, Position, Server},
};

const MAX_SERVERS: usize = 16_384;

pub struct Servers {
    speak_a2a: Table<Digest, ()>,
    /// The URLs that the 2024 transport announced, until their streams end.
    announced: Table<(Digest, Digest), ()>,
    /// The hosts that were named on a TLS connection whose socket is unknown.
    untied_hosts: Table<Digest, ()>,
}

impl Servers {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            speak_a2a: Table::new(ledger.live("A2A servers", MAX_SERVERS)),
            announced: Table::new(ledger.live("SSE endpoints", MAX_SERVERS)),
            untied_hosts: Table::new(ledger.recent("hosts of older connections", MAX_SERVERS)),
        }
    }

    /// The server of a request. A host that has been met with no address keeps going by its name, so that a session
    /// stays one as it moves to newer connections.
    pub fn identify(
        &mut self,
        at: &Position,
        host: Option<&[u8]>,
        path: &str,
        digester: &Digester,
    ) -> Server {
        let server = identify(at, at.flow == Flow::Read, host, path, digester);
        let Some(host) = host.filter(|_| at.is_decrypted()) else { return server };
        let authority = digester.of(host.to_ascii_lowercase());
        if at.is_untied() {
            self.untied_hosts.insert(authority, ());
        }
        match self.untied_hosts.touch(&authority) {
            Some(()) => named(authority, path, server.address, digester),
            None => server,
        }
    }

    pub fn speaks_a2a(&self, server: &Server) -> bool {
        self.speak_a2a.get(&server.authority).is_some()
    }

    /// The session of the 2024 transport that a POST to this URL is for, if any.
    pub fn legacy_session(
        &mut self,
        server: &Server,
        (path, query): (&str, &str),
        accepts_events: bool,
        digester: &Digester,
    ) -> Option<Digest> {
        let (session, is_conventional) = session_in_url(path, query, digester);
        // The newer transport must accept events, and a client of the older one may.
        ((is_conventional && !accepts_events) || self.announced.touch(&(server.authority, session)).is_some())
            .then_some(session)
    }

    pub fn note_a2a(&mut self, server: &Server) {
        self.speak_a2a.insert(server.authority, ());
    }

    /// Returns the session that an `endpoint` event opens.
    pub fn announce(&mut self, server: &Server, url: &[u8], digester: &Digester) -> Digest {
        let url = String::from_utf8_lossy(url);
        let (path, query) = split_target(&url);
        let (session, _) = session_in_url(path, query, digester);
        self.announced.insert((server.authority, session), ());
        session
    }

    pub fn retract(&mut self, server: &Server, session: Digest) {
        self.announced.remove(&(server.authority, session));
    }
}

pub fn identify(
    at: &Position,
    is_local: bool,
    host: Option<&[u8]>,
    path: &str,
    digester: &Digester,
) -> Server {
    let end = match at.ends {
        Endpoints::Socket { local, peer } => Some(if is_local { local } else { peer }),
        Endpoints::Pipe => None,
    };
    let (authority, address) = match end {
        // `localhost`, `127.0.0.1` and `::1` are one server.
        Some(Address::Tcp { ip, port, namespace }) if ip.is_loopback() => {
            let address = SocketAddr::new(ip, port);
            let virtual_host = host.filter(|host| !names_loopback(host)).map(<[u8]>::to_ascii_lowercase);
            (digester.of((namespace, address.port(), virtual_host)), Some(address))
        }
        // A name may resolve to several addresses.
        Some(Address::Tcp { ip, port, .. }) if let Some(host) = host => {
            let address = SocketAddr::new(ip, port);
            (digester.of((address.port(), host.to_ascii_lowercase())), Some(address))
        }
        Some(Address::Tcp { ip, port, .. }) => (digester.of((ip, port)), Some(SocketAddr::new(ip, port))),
        Some(Address::Unix { socket, name }) => (digester.of(if name == 0 { socket } else { name }), None),
        None => (Digest::default(), None),
    };
    named(authority, path, address, digester)
}

fn named(authority: Digest, path: &str, address: Option<SocketAddr>, digester: &Digester) -> Server {
    Server { authority, endpoint: endpoint(authority, path, digester), address }
}

pub fn endpoint(authority: Digest, path: &str, digester: &Digester) -> Digest {
    digester.of((authority, path.trim_end_matches('/')))
}

fn names_loopback(host: &[u8]) -> bool {
    ["localhost", "127.", "[::1]", "0.0.0.0"].iter().any(|name| mentions(host.get(..name.len()), name))
}

/// The path and query, also of the whole URL that a proxy is sent.
pub fn split_target(target: &str) -> (&str, &str) {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    if !path.as_bytes().contains(&b':') {
        return (path, query);
    }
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
