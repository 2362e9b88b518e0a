//! A server, as one client talks to it.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use serde_json::{Value, json};

use super::{Ask, Dialect, Pending, Process, ask::Kind, link::Link};

#[derive(Clone)]
pub struct Peer {
    pub client: Process,
    pub server: Process,
    pub(super) dialect: Option<Dialect>,
    pub(super) session: Option<String>,
    /// To the server, then from it.
    pub(super) stdio: Option<[Link; 2]>,
    /// HTTP connections that are kept alive.
    pub(super) idle: Rc<RefCell<Vec<[Link; 2]>>>,
    last_id: Rc<Cell<u64>>,
    /// What comes before each HTTP path.
    base: String,
    relay: Option<Process>,
}

impl Process {
    /// MCP over two pipes.
    pub fn stdio(&self, server: &Self) -> Peer {
        Peer { stdio: Some([Link::pipe(self, server), Link::pipe(server, self)]), ..self.http(server) }
    }

    /// MCP over two one-way socket pairs, as Node gives a child.
    pub fn libuv(&self, server: &Self) -> Peer {
        let stdio = Some([Link::socket_pair(self, server), Link::socket_pair(server, self)]);
        Peer { stdio, ..self.http(server) }
    }

    /// MCP over pipes, with these relays on the way of the requests and on that of the replies.
    pub fn stdio_through(&self, there: &[&Self], server: &Self, back: &[&Self]) -> Peer {
        let way = |from, relays: &[&Self], to| {
            let stops = [&[from], relays, &[to]].concat();
            stops.windows(2).map(|pair| Link::pipe(pair[0], pair[1])).reduce(Link::then).unwrap()
        };
        Peer { stdio: Some([way(self, there, server), way(server, back, self)]), ..self.http(server) }
    }

    /// Plain HTTP, or MCP with no session.
    pub fn http(&self, server: &Self) -> Peer {
        let (client, server, (idle, last_id, base)) = (self.clone(), server.clone(), Default::default());
        Peer { client, server, dialect: None, session: None, stdio: None, idle, last_id, base, relay: None }
    }

    /// MCP over HTTP. The reply to `initialize` assigns the session.
    pub fn session(&self, server: &Self) -> Peer {
        Peer { session: Some(format!("secret-{}", self.scenario.serial())), ..self.http(server) }
    }

    pub fn a2a(&self, server: &Self, dialect: Dialect) -> Peer {
        Peer { dialect: Some(dialect), ..self.http(server) }
    }
}

impl Peer {
    /// A request and an empty, successful reply.
    pub fn call(&self, ask: Ask) {
        self.send(ask).done();
    }

    /// A request that the server has read, and is now serving.
    pub fn send(&self, ask: Ask) -> Pending {
        let (pending, bytes) = self.prepare(ask);
        pending.links[0].send(&bytes);
        pending
    }

    /// A request that the server reads only when the result is called.
    pub fn write(&self, ask: Ask) -> impl FnOnce() -> Pending + use<> {
        let (pending, bytes) = self.prepare(ask);
        pending.links[0].writer.transfer(&bytes);
        move || {
            pending.links[0].reader.transfer(&bytes);
            pending
        }
    }

    pub fn notify(&self, method: &str, params: Value) {
        let text = json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string();
        match &self.stdio {
            Some([requests, _]) => requests.send(format!("{text}\n").as_bytes()),
            None => self.send(Ask::http("POST", "/mcp", text)).status(202),
        }
    }

    /// The same stdio streams, for the server's requests and notifications to its client.
    pub fn reversed(&self) -> Self {
        let [requests, replies] = self.stdio.clone().expect("only stdio can be reversed");
        Self { stdio: Some([replies, requests]), ..self.server.http(&self.client) }
    }

    /// The same server and session, from another thread or process.
    pub fn used_by(&self, client: &Process) -> Self {
        let mut stdio = self.stdio.clone();
        if let Some([requests, replies]) = &mut stdio {
            (requests.writer.process, replies.reader.process) = (client.clone(), client.clone());
        }
        Self { client: client.clone(), stdio, idle: Rc::default(), ..self.clone() }
    }

    /// The same over HTTP, with each request going to this process.
    pub fn served_by(&self, server: &Process) -> Self {
        Self { server: server.clone(), idle: Rc::default(), ..self.clone() }
    }

    /// The same over HTTP, with `base` before each path.
    pub fn under(&self, base: &str) -> Self {
        Self { base: base.into(), ..self.clone() }
    }

    /// The same over HTTP, by way of a process that copies between two connections.
    pub fn through(&self, relay: &Process) -> Self {
        Self { relay: Some(relay.clone()), idle: Rc::default(), ..self.clone() }
    }

    /// Ends the session: closes the streams, or sends DELETE.
    pub fn close(&self) {
        match &self.stdio {
            Some(links) => links.iter().for_each(Link::close),
            None => self.send(Ask::http("DELETE", "/mcp", "")).status(200),
        }
    }

    fn prepare(&self, mut ask: Ask) -> (Pending, Vec<u8>) {
        self.last_id.update(|id| id + 1);
        let is_seen = self.client.is_observed() || self.server.is_observed();
        self.client.scenario.0.borrow_mut().asked +=
            u64::from(is_seen && !matches!(ask.kind, Kind::Plain { .. }));
        let id = ask.id.get_or_insert(self.last_id.get().into()).clone();
        let (verb, path, mut body) = ask.spell(self.dialect, self.client.scenario.serial());
        if let Some(links) = &self.stdio {
            body.push(b'\n');
            return (Pending::new(self, links.clone(), id, ask), body);
        }
        if !ask.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type")) && !body.is_empty()
        {
            ask = ask.field("content-type", "application/json");
        }
        if let Some(session) = &self.session
            && !opens_session(&ask)
        {
            ask = ask.field("mcp-session-id", session);
        }
        let headers: String =
            ask.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let (base, port, length) = (&self.base, self.server.port, body.len());
        let head = format!(
            "{verb} {base}{path} HTTP/1.1\r\nhost: localhost:{port}\r\n{headers}content-length: {length}\r\n\r\n"
        );
        let links = self.idle.borrow_mut().pop().unwrap_or_else(|| self.connect());
        (Pending::new(self, links, id, ask), [head.into_bytes(), body].concat())
    }

    fn connect(&self) -> [Link; 2] {
        let Some(relay) = &self.relay else { return Link::tcp(&self.client, &self.server) };
        let ([to_relay, to_client], [to_server, from_server]) =
            (Link::tcp(&self.client, relay), Link::tcp(relay, &self.server));
        [to_relay.then(to_server), from_server.then(to_client)]
    }
}

pub(super) fn opens_session(ask: &Ask) -> bool {
    matches!(&ask.kind, Kind::Rpc(method) if method == "initialize")
}
