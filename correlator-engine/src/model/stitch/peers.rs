//! What has been learnt about channels and servers: which pipes form a pair, which way each runs,
//! and who speaks MCP.

use std::hash::BuildHasher;

use super::scope::Scope;
use crate::{
    model::state::session::SessionKey,
    table::{Ledger, Table},
    wire::{Channel, Digest, Direction, Exchange, Protocol, Request, Route, Sighting},
};

const MAX_CHANNELS: usize = 65_536;
const MAX_CLOSED: usize = 4096;
const MAX_SERVERS: usize = 16_384;

#[derive(Clone, Copy, Default)]
struct Known {
    partner: Option<Channel>,
    direction: Option<Direction>,
    speaks_mcp: bool,
    /// For an event stream with no head: the scope whose replies it carries.
    adopted: Option<Scope>,
}

/// What a request is, by the channel or the server that it goes to.
#[derive(Clone, Copy)]
pub struct Class {
    pub protocol: Protocol,
    pub direction: Direction,
    /// It is on a channel whose partner a reply has proved.
    pub is_paired: bool,
}

pub struct Peers {
    /// Those that have hung up are set aside, and may yet revive.
    channels: Table<Channel, Known>,
    mcp_servers: Table<Digest, ()>,
    hasher: foldhash::quality::RandomState,
}

impl Peers {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            channels: Table::with_side(
                ledger.live("channels", MAX_CHANNELS),
                ledger.recent("closed channels", MAX_CLOSED),
            ),
            mcp_servers: Table::new(ledger.live("MCP servers", MAX_SERVERS)),
            hasher: Default::default(),
        }
    }

    /// The channel that runs the other way. libuv gives a child one socket for each way, so a socket's
    /// own reverse is only the default.
    pub fn partner(&self, channel: Channel) -> Option<Channel> {
        self.paired(channel).or_else(|| channel.reverse().filter(|&reverse| self.paired(reverse).is_none()))
    }

    /// The partner that a reply has proved.
    pub fn paired(&self, channel: Channel) -> Option<Channel> {
        self.channels.get(&channel)?.partner
    }

    pub fn pair(&mut self, one: Channel, other: Channel) {
        self.learn(one, |known| known.partner = Some(other));
        self.learn(other, |known| known.partner = Some(one));
    }

    pub fn adopted(&self, channel: Channel) -> Option<Scope> {
        self.channels.get(&channel)?.adopted
    }

    pub fn adopt(&mut self, channel: Channel, scope: Scope) {
        self.learn(channel, |known| known.adopted = Some(scope));
    }

    pub fn close(&mut self, channel: Channel) {
        for channel in [Some(channel), self.partner(channel)].into_iter().flatten() {
            if let Some(known) = self.channels.handle(&channel) {
                self.channels.set_aside(known);
            }
        }
    }

    /// JSON-RPC that is neither MCP nor A2A is plain HTTP, or nothing.
    pub fn classify(&mut self, channel: Channel, route: &Route, request: &Request) -> Option<Class> {
        let is_mcp = request.protocol == Protocol::Mcp;
        let (speaks_mcp, direction, is_paired) = match route {
            Route::Http(exchange) if request.protocol == Protocol::Unknown => {
                (self.mcp_servers.get(&exchange.server.endpoint).is_some(), exchange.direction, false)
            }
            Route::Http(exchange) => {
                if is_mcp {
                    self.mcp_servers.touch_or_default(exchange.server.endpoint);
                }
                (is_mcp, exchange.direction, false)
            }
            Route::Events => (self.adopted(channel).is_some(), Direction::ToClient, false),
            Route::Lines => {
                let known = self.learn(channel, |known| {
                    known.speaks_mcp |= is_mcp;
                    known.direction = request.direction.or(known.direction);
                });
                let speaks_mcp = known.speaks_mcp || self.of_partner(channel).is_some_and(|it| it.speaks_mcp);
                (speaks_mcp, self.direction(channel, Some(&known)), known.partner.is_some())
            }
        };
        let protocol = match (request.protocol, route) {
            (Protocol::Unknown, _) if speaks_mcp => Protocol::Mcp,
            (Protocol::Unknown, Route::Http(_)) if direction == Direction::ToServer => Protocol::Http,
            (Protocol::Unknown, _) => return None,
            (protocol, _) => protocol,
        };
        Some(Class { protocol, direction, is_paired })
    }

    /// The MCP session of a message.
    pub fn session(&self, channel: Channel, route: &Route) -> SessionKey {
        if let Route::Http(exchange) = route {
            return self
                .http_session(exchange)
                .map_or(SessionKey::Sessionless(exchange.server.endpoint), SessionKey::Http);
        }
        let known = self.channels.get(&channel);
        if let Some(Scope::Session(session, _)) = known.and_then(|known| known.adopted) {
            return SessionKey::Http(session);
        }
        match self.direction(channel, known) {
            Direction::ToServer => SessionKey::Lines(channel),
            Direction::ToClient => SessionKey::Lines(self.partner(channel).unwrap_or(channel)),
        }
    }

    /// The 2024 transport posts to one path and listens on another, so its sessions belong to the host.
    pub fn http_session(&self, exchange: &Exchange) -> Option<Digest> {
        let server =
            if exchange.is_legacy_sse { exchange.server.authority } else { exchange.server.endpoint };
        Some(Digest(self.hasher.hash_one((server, exchange.session?))))
    }

    /// Where the replies to a request sent this way will be found.
    pub fn scope(&self, seen: &Sighting, route: &Route, is_mcp: bool) -> Scope {
        match route {
            Route::Lines => Scope::Channel(seen.channel),
            Route::Events => self.adopted(seen.channel).map_or(Scope::Headless(seen.pid), Scope::reverse),
            Route::Http(exchange) => self.http_scope(exchange, exchange.direction, is_mcp),
        }
    }

    /// The same, for a request that goes this way between the two ends of an exchange.
    pub fn http_scope(&self, exchange: &Exchange, direction: Direction, is_mcp: bool) -> Scope {
        match (self.http_session(exchange), direction) {
            (Some(session), _) if is_mcp => Scope::Session(session, direction),
            (_, Direction::ToServer) => Scope::Exchange(exchange.id),
            (_, Direction::ToClient) => Scope::Server(exchange.server.endpoint),
        }
    }

    fn direction(&self, channel: Channel, known: Option<&Known>) -> Direction {
        let by_partner = || Some(self.of_partner(channel)?.direction?.reverse());
        known.and_then(|known| known.direction).or_else(by_partner).unwrap_or(Direction::ToServer)
    }

    fn of_partner(&self, channel: Channel) -> Option<&Known> {
        self.channels.get(&self.partner(channel)?)
    }

    #[inline]
    fn learn(&mut self, channel: Channel, change: impl FnOnce(&mut Known)) -> Known {
        let (handle, known) = self.channels.enter(channel, |_| Known::default(), |_, _| {});
        change(known);
        let known = *known;
        self.channels.bring_back(handle, |_, _| {});
        known
    }
}
