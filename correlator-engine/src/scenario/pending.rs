//! A request that is being served, and the ways in which it can end.

use serde_json::{Value, json};

use super::{Ask, Dialect, Peer, ask::Kind, link::Link, peer::opens_session};

pub struct Pending {
    /// Its JSON-RPC id.
    pub id: Value,
    pub(super) links: [Link; 2],
    peer: Peer,
    ask: Ask,
    is_streaming: bool,
}

impl Pending {
    pub(super) fn new(peer: &Peer, links: [Link; 2], id: Value, ask: Ask) -> Self {
        Self { id, links, peer: peer.clone(), ask, is_streaming: false }
    }

    /// An empty result, or the end of the stream.
    pub fn done(self) {
        if self.is_streaming {
            self.links[1].send(b"0\r\n\r\n");
            self.peer.idle.borrow_mut().push(self.links);
        } else {
            self.reply(json!({}));
        }
    }

    pub fn reply(self, result: Value) {
        let text = self.envelope(result);
        self.respond(200, &text);
    }

    /// A JSON-RPC error, or REST's equivalent.
    pub fn fail(self) {
        let status = if self.is_bare() { 400 } else { 200 };
        self.fail_with(status, -32602, "refused");
    }

    pub fn fail_with(self, status: u16, code: i32, message: &str) {
        let error = json!({"code": code, "message": message});
        let text = match self.is_bare() {
            true => json!({"error": error}),
            false => json!({"jsonrpc": "2.0", "id": self.id, "error": error}),
        };
        self.respond(status, &text.to_string());
    }

    /// An HTTP response with no body.
    pub fn status(self, status: u16) {
        self.respond(status, "");
    }

    /// Ends with a task in a state, which is spelt as in A2A 0.3: `working`, `input-required`, `canceled`.
    pub fn task(mut self, task: &str, state: &str) {
        if self.ask.streams() {
            self.event(task, state);
            self.done();
        } else {
            let result = self.report(task, state);
            self.reply(result);
        }
    }

    /// One event of an A2A stream. The first is the whole task, and the others are updates.
    pub fn event(&mut self, task: &str, state: &str) {
        self.raw_event(&format!("data: {}", self.envelope(self.report(task, state))));
    }

    /// An event with these lines.
    pub fn raw_event(&mut self, lines: &str) {
        let event = format!("{lines}\n\n");
        if !std::mem::replace(&mut self.is_streaming, true) {
            let head =
                "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
            self.links[1].send(head.as_bytes());
        }
        self.links[1].send(format!("{:x}\r\n{event}\r\n", event.len()).as_bytes());
    }

    /// The client closes its HTTP connection, and the server follows.
    pub fn hang_up(self) {
        self.links[0].close();
        self.links[1].writer.close();
    }

    /// The server closes the HTTP connection, and the client follows.
    pub fn break_off(self) {
        self.links[1].close();
        self.links[0].writer.close();
    }

    /// Any bytes, the way that the reply would go.
    pub fn raw(&self, bytes: &str) {
        self.links[1].send(bytes.as_bytes());
    }

    fn report(&self, task: &str, state: &str) -> Value {
        let is_new = matches!(self.ask.kind, Kind::Rpc(_) | Kind::Send { .. } | Kind::Subscribe);
        let wrapped = |key: &str, report: Value| if is_new { json!({key: report}) } else { report };
        let (id, kind, key) = if self.is_streaming {
            ("taskId", "status-update", "statusUpdate")
        } else {
            ("id", "task", "task")
        };
        let snake = state.replace('-', "_");
        let proto = |state: String| {
            let state = format!("TASK_STATE_{}", state.to_uppercase());
            wrapped(key, json!({id: task, "contextId": "c", "status": {"state": state}}))
        };
        match self.peer.dialect {
            None => {
                wrapped("task", json!({"taskId": task, "status": snake.replace("canceled", "cancelled")}))
            }
            Some(Dialect::JsonRpc03) => {
                json!({"kind": kind, id: task, "contextId": "c", "status": {"state": state}})
            }
            Some(Dialect::Rest03) => proto(snake.replace("canceled", "cancelled")),
            Some(Dialect::JsonRpc10 | Dialect::Rest10) => proto(snake),
        }
    }

    fn is_bare(&self) -> bool {
        self.peer.dialect.is_some_and(Dialect::is_rest) || matches!(self.ask.kind, Kind::Plain { .. })
    }

    fn envelope(&self, result: Value) -> String {
        if self.is_bare() { result } else { json!({"jsonrpc": "2.0", "id": self.id, "result": result}) }
            .to_string()
    }

    fn respond(self, status: u16, body: &str) {
        if self.peer.stdio.is_some() {
            return self.links[1].send(format!("{body}\n").as_bytes());
        }
        let session = if opens_session(&self.ask) { self.peer.session.as_ref() } else { None };
        let session = session.map(|id| format!("mcp-session-id: {id}\r\n")).unwrap_or_default();
        let head = format!("HTTP/1.1 {status} Status\r\ncontent-type: application/json\r\n{session}");
        self.links[1].send(format!("{head}content-length: {}\r\n\r\n{body}", body.len()).as_bytes());
        self.peer.idle.borrow_mut().push(self.links);
    }
}
