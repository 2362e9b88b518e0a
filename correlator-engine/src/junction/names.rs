//! The names that two ends have for one thing: a connection, a server and, on two hosts, every digest.

use std::rc::Rc;

use smallvec::SmallVec;

use super::sights::Sight;
use crate::{
    table::{Ledger, Limit, Table},
    wire::{
        AgentCard, Channel, Digest, Entries, Message, Protocol, Request, Route, Sighting, WebSocketServer,
    },
};

const MAX_SERVERS: usize = 16_384;
const MAX_SESSIONS: usize = 65_536;
const MAX_CONTENTS: usize = 131_072;
const MAX_CHANNELS: usize = 32_768;
/// Aliases of aliases arise only when two names that were both in use turn out to be one.
const MAX_DEPTH: usize = 8;

pub struct Names {
    servers: Aliases,
    /// These two are used only for several hosts, each of which has a key of its own.
    sessions: Aliases,
    contents: Aliases,
    /// For a connection with no HTTP exchanges, which is itself the session.
    channels: Table<Channel, Channel>,
    pub has_several_hosts: bool,
}

/// A name that is in use stands for itself.
struct Aliases {
    all: Table<Digest, Digest>,
    has_any: bool,
}

impl Aliases {
    fn new(limit: Limit) -> Self {
        Self { all: Table::new(limit), has_any: false }
    }

    fn known(&self, name: Digest) -> Option<Digest> {
        let next = |name: &Digest| self.all.get(name).copied().filter(|next| next != name);
        std::iter::successors(self.all.get(&name).copied(), next).take(MAX_DEPTH).last()
    }

    /// With `is_used`, the model is about to keep something under the name.
    fn rename(&mut self, name: &mut Digest, is_used: bool) {
        if self.has_any && self.all.touch(name).is_some() {
            *name = self.known(*name).unwrap_or(*name);
        }
        if is_used && *name != Digest::default() {
            self.all.touch_or_insert_with(*name, || *name);
        }
    }

    /// A name under which the model keeps nothing gives way to one that is in use. Otherwise `preferred` stays.
    fn unite(&mut self, preferred: Digest, other: Digest) {
        let (kept, dropped) = match (self.known(preferred), self.known(other)) {
            (None, Some(other)) => (other, preferred),
            (known, other_known) => (known.unwrap_or(preferred), other_known.unwrap_or(other)),
        };
        if kept != dropped && ![kept, dropped].contains(&Digest::default()) {
            self.all.insert(kept, kept);
            self.all.insert(dropped, kept);
            self.has_any = true;
        }
    }
}

impl Names {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            servers: Aliases::new(ledger.recent("names of servers", MAX_SERVERS)),
            sessions: Aliases::new(ledger.recent("names of sessions", MAX_SESSIONS)),
            contents: Aliases::new(ledger.recent("names of contents", MAX_CONTENTS)),
            channels: Table::new(ledger.recent("names of channels", MAX_CHANNELS)),
            has_several_hosts: false,
        }
    }

    /// Whether no message needs another name.
    #[inline]
    pub fn are_all_alike(&self) -> bool {
        !self.servers.has_any && !self.has_several_hosts && self.channels.is_empty()
    }

    /// Whether it is the first call to its server.
    pub fn is_new(&self, sight: &Sight) -> bool {
        let [server, ..] = servers_of(&sight.route, &sight.request);
        sight.request.has_record() && server != Digest::default() && self.servers.known(server).is_none()
    }

    pub fn session(&self, session: Digest) -> Digest {
        self.sessions.known(session).unwrap_or(session)
    }

    /// Learns from the two ends of one request. A server's names stay, since all of its clients' calls have them.
    pub fn unite(&mut self, write: &Sight, read: &Sight) {
        let servers = |it: &Sight| servers_of(&it.route, &it.request);
        for (read, written) in servers(read).into_iter().zip(servers(write)) {
            self.servers.unite(read, written);
        }
        if write.seen.pid.host == read.seen.pid.host {
            return;
        }
        self.unite_sessions(write.session(), read.session());
        let contents = |it: &Sight| {
            let mut all = SmallVec::<[_; 8]>::new();
            each_content(&mut Request::clone(&it.request), &mut |content| all.push(*content));
            all
        };
        let (read, written) = (contents(read), contents(write));
        if read.len() == written.len() {
            read.into_iter().zip(written).for_each(|(read, written)| self.contents.unite(read, written));
        }
    }

    /// The client's name stays, since that is where the session's opener has its sender.
    pub fn unite_sessions(&mut self, at_client: Option<Digest>, at_server: Option<Digest>) {
        if let Some((at_client, at_server)) = at_client.zip(at_server) {
            self.sessions.unite(at_client, at_server);
        }
    }

    /// From now on, both ways of a connection go by another end's name.
    pub fn adopt(&mut self, own: Channel, other: Channel) {
        for (own, other) in [(own, other)].into_iter().chain(own.reverse().zip(other.reverse())) {
            self.channels.insert(own, other);
        }
    }

    /// The model is about to keep a request's session or task under these names.
    pub fn note_use(&mut self, route: &Route, request: &Request) {
        if request.has_record() {
            servers_of(route, request).iter_mut().for_each(|name| self.servers.rename(name, true));
        }
    }

    pub fn rename_card(&mut self, card: &mut AgentCard) {
        card.agents.iter_mut().chain([&mut card.server]).for_each(|name| self.servers.rename(name, false));
    }

    pub fn rename(&mut self, seen: &mut Sighting, route: &mut Route, message: &mut Message) {
        if let Route::Http(exchange) = route {
            self.servers.rename(&mut exchange.server.authority, false);
            self.servers.rename(&mut exchange.server.endpoint, false);
            if self.has_several_hosts {
                exchange.session.iter_mut().for_each(|session| self.sessions.rename(session, true));
            }
        } else if let Some(channel) = self.channels.touch(&seen.channel) {
            seen.channel = *channel;
        }
        let mut rename_content = |content: &mut Digest| self.contents.rename(content, true);
        match message {
            Message::Request(request) => {
                if self.has_several_hosts {
                    each_content(Rc::make_mut(request), &mut rename_content);
                }
                self.rename_server_in(request);
            }
            Message::Reply(reply) if self.has_several_hosts => {
                reply.pauses.iter_mut().for_each(&mut rename_content);
                reply.entries.iter_mut().for_each(|entries| each_entry(entries, &mut rename_content));
            }
            _ => {}
        }
    }

    fn rename_server_in(&mut self, request: &mut Rc<Request>) {
        let mut agent = request.agent;
        self.servers.rename(&mut agent, false);
        if agent != request.agent {
            Rc::make_mut(request).agent = agent;
        }
        let Some(&WebSocketServer { endpoint: own, address }) = request.websocket() else { return };
        let mut endpoint = own;
        self.servers.rename(&mut endpoint, false);
        if endpoint != own {
            Rc::make_mut(request).extras.get_or_insert_default().websocket =
                Some(WebSocketServer { endpoint, address }.into());
        }
    }
}

/// What stands for its server, with zero for what it lacks. Only MCP goes by the path, of which others have no end.
fn servers_of(route: &Route, request: &Request) -> [Digest; 3] {
    let none = Digest::default();
    match route {
        Route::Http(exchange) => {
            let is_by_path = matches!(request.protocol, Protocol::Mcp | Protocol::Unknown);
            [
                exchange.server.authority,
                if is_by_path { exchange.server.endpoint } else { none },
                request.agent,
            ]
        }
        _ => [request.websocket().map_or(none, |server| server.endpoint), none, request.agent],
    }
}

/// The digests that the model compares between calls. Clues are compared only within a process.
fn each_content(request: &mut Request, visit: &mut impl FnMut(&mut Digest)) {
    visit(&mut request.content);
    visit(&mut request.spelling);
    request.extras.iter_mut().flat_map(|extras| &mut extras.resumes).for_each(&mut *visit);
    request.memory.iter_mut().for_each(|access| each_entry(&mut access.entries, visit));
}

fn each_entry(entries: &mut Entries, visit: &mut impl FnMut(&mut Digest)) {
    entries.names.iter_mut().for_each(&mut *visit);
    for fact in &mut entries.facts {
        fact.name.iter_mut().for_each(&mut *visit);
        visit(&mut fact.content);
    }
}
