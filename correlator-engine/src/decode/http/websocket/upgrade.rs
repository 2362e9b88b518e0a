//! What the HTTP exchange that opens a connection says of it.

use std::rc::Rc;

use super::deflate::MAX_WINDOW;
use crate::{
    decode::{
        content::Surroundings,
        framing::headers::{header, mentions},
        http::{head::Head, servers},
        protocols::carrier::Carried,
        sink::Sink,
    },
    wire::{Request, Server, WebSocketServer},
};

/// What the server has agreed to.
pub struct Terms {
    /// How far back the client's compression may refer, and the server's.
    pub windows: [usize; 2],
    pub is_mcp: bool,
}

impl Terms {
    /// Gives `None` for an upgrade to anything else, or with an extension that we cannot undo.
    pub fn of(headers: &[httparse::Header]) -> Option<Self> {
        header(headers, "upgrade").filter(|name| name.trim_ascii().eq_ignore_ascii_case(b"websocket"))?;
        let lists = headers.iter().filter(|it| it.name.eq_ignore_ascii_case("sec-websocket-extensions"));
        let mut extensions = lists
            .flat_map(|list| list.value.split(|&byte| byte == b','))
            .filter(|it| !it.trim_ascii().is_empty());
        let windows = match (extensions.next(), extensions.next()) {
            (None, _) => [0; 2],
            (Some(only), None) => deflate_windows(&str::from_utf8(only).ok()?.to_ascii_lowercase())?,
            _ => return None,
        };
        Some(Self { windows, is_mcp: mentions(header(headers, "sec-websocket-protocol"), "mcp") })
    }
}

fn deflate_windows(extension: &str) -> Option<[usize; 2]> {
    let mut parts = extension.split(';').map(str::trim).filter(|part| !part.is_empty());
    parts.next().filter(|&name| name == "permessage-deflate")?;
    let mut windows = [MAX_WINDOW; 2];
    for parameter in parts {
        let (name, value) = parameter.split_once('=').unwrap_or((parameter, "15"));
        let (end, option) = name.trim().split_once('_')?;
        let window = &mut windows[["client", "server"].iter().position(|&it| it == end)?];
        let size = match (option, value.trim().trim_matches('"').parse::<u32>()) {
            ("no_context_takeover", _) => 0,
            // zlib takes 9 bits when it is asked for 8.
            ("max_window_bits", Ok(bits @ 8..=15)) => 1 << bits.max(9),
            _ => return None,
        };
        *window = size.min(*window);
    }
    Some(windows)
}

/// What the request for the upgrade adds to each call on the connection.
pub struct Opening {
    server: Rc<WebSocketServer>,
    carried: Carried,
    pub surroundings: Surroundings,
}

impl Opening {
    pub fn of(head: Head) -> Self {
        Self::new(head.server, head.carried, head.surroundings)
    }

    pub fn unseen(is_server: bool, sink: &Sink) -> Self {
        let server = servers::identify(sink.at, is_server, None, "", &sink.shared.interpreter.digester);
        let mut carried = Carried::default();
        carried.has_unknown_headers = true;
        Self::new(server, carried, Surroundings::default())
    }

    fn new(Server { endpoint, address, .. }: Server, carried: Carried, surroundings: Surroundings) -> Self {
        Self { server: WebSocketServer { endpoint, address }.into(), carried, surroundings }
    }

    /// The headers are as old as the connection. So they speak only for a client's call that has no context of its
    /// own, whose receiver has nothing else to go by.
    pub fn annotate(&self, request: &mut Request, is_from_client: bool) {
        request.extras.get_or_insert_default().websocket = Some(self.server.clone());
        if is_from_client && request.is_bare() {
            request.header = self.carried.context.clone();
            self.carried.annotate(request);
        }
    }
}
