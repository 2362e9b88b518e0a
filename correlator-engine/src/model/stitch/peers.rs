//! What has been learnt about channels and servers: which pipes form a pair, which way each runs,
//! and who speaks MCP.

use super::legs::Scope;
use crate::{
    model::step::SessionKey,
    table::{Evictions, Table},
    wire::{Channel, Digest, Direction, Exchange, Protocol, Request, Route},
};

const MAX_CHANNELS: usize = 65_536;
const MAX_SERVERS: usize = 16_384;

#[derive(Default)]
struct Known {
    partner: Option<Channel>,
    direction: Option<Direction>,
    speaks_mcp: bool,
    /// For an event stream with no head: the scope whose replies it carries.
    adopted: Option<Scope>,
}

pub struct Peers {
    channels: Table<Channel, Known>,
    /// Channels that have hung up. They may yet revive, and are forgotten without a count.
    closed: Table<Channel, Known>,
    mcp_servers: Table<Digest, ()>,
}

impl Peers {
    pub fn new() -> Self {
        Self {
            channels: Table::new("channels", MAX_CHANNELS),
            closed: Table::new("closed channels", MAX_CHANNELS / 16),
            mcp_servers: Table::new("MCP servers", MAX_SERVERS),
        }
    }

    /// The channel that runs the other way. libuv gives a child one socket for each way, so a socket's
    /// own reverse is only the default.
    pub fn partner(&self, channel: Channel) -> Option<Channel> {
        self.paired(channel).or_else(|| channel.reverse().filter(|&reverse| self.paired(reverse).is_none()))
    }

    /// The partner that a reply has proved.
    pub fn paired(&self, channel: Channel) -> Option<Channel> {
        self.known(channel)?.partner
    }

    pub fn pair(&mut self, one: Channel, other: Channel) {
        self.learn(one).partner = Some(other);
        self.learn(other).partner = Some(one);
    }

    pub fn adopted(&self, channel: Channel) -> Option<Scope> {
        self.known(channel)?.adopted
    }

    pub fn adopt(&mut self, channel: Channel, scope: Scope) {
        self.learn(channel).adopted = Some(scope);
    }

    pub fn close(&mut self, channel: Channel) {
        for channel in [Some(channel), self.partner(channel)].into_iter().flatten() {
            if let Some(known) = self.channels.remove(&channel) {
                self.closed.insert(channel, known);
            }
        }
    }

    /// The request's protocol and direction. JSON-RPC that is neither MCP nor A2A is plain HTTP, or nothing.
    pub fn classify(
        &mut self,
        channel: Channel,
        route: &Route,
        request: &Request,
    ) -> Option<(Protocol, Direction)> {
        let is_mcp = request.protocol == Protocol::Mcp;
        let (speaks_mcp, direction) = match route {
            Route::Http(exchange) if request.protocol == Protocol::Unknown => {
                (self.mcp_servers.get(&exchange.server.endpoint).is_some(), exchange.direction)
            }
            Route::Http(exchange) => {
                if is_mcp {
                    self.mcp_servers.touch_or_default(exchange.server.endpoint);
                }
                (is_mcp, exchange.direction)
            }
            Route::Events => (self.adopted(channel).is_some(), Direction::ToClient),
            Route::Lines => {
                let known = self.learn(channel);
                known.speaks_mcp |= is_mcp;
                known.direction = request.direction.or(known.direction);
                let speaks_mcp = known.speaks_mcp
                    || self
                        .partner(channel)
                        .and_then(|partner| self.known(partner))
                        .is_some_and(|it| it.speaks_mcp);
                (speaks_mcp, self.direction(channel))
            }
        };
        let protocol = match (request.protocol, route) {
            (Protocol::Unknown, _) if speaks_mcp => Protocol::Mcp,
            (Protocol::Unknown, Route::Http(_)) if direction == Direction::ToServer => Protocol::Http,
            (Protocol::Unknown, _) => return None,
            (protocol, _) => protocol,
        };
        Some((protocol, direction))
    }

    /// The MCP session of a message.
    pub fn session(&self, channel: Channel, route: &Route, hasher: &ahash::RandomState) -> SessionKey {
        match route {
            Route::Http(exchange) => http_session(exchange, hasher).map_or(
                SessionKey::Sessionless { server: exchange.server.endpoint, client: None },
                SessionKey::Http,
            ),
            _ if let Some(Scope::Session(session, _)) = self.adopted(channel) => SessionKey::Http(session),
            _ if self.direction(channel) == Direction::ToClient => {
                SessionKey::Lines(self.partner(channel).unwrap_or(channel))
            }
            _ => SessionKey::Lines(channel),
        }
    }

    pub fn report(&self, evictions: &mut Evictions) {
        self.channels.report(evictions);
        self.mcp_servers.report(evictions);
    }

    fn direction(&self, channel: Channel) -> Direction {
        let of = |channel| self.known(channel)?.direction;
        of(channel).or_else(|| Some(of(self.partner(channel)?)?.reverse())).unwrap_or(Direction::ToServer)
    }

    fn known(&self, channel: Channel) -> Option<&Known> {
        self.channels.get(&channel).or_else(|| self.closed.get(&channel))
    }

    fn learn(&mut self, channel: Channel) -> &mut Known {
        self.channels.touch_or_insert_with(channel, || self.closed.remove(&channel).unwrap_or_default())
    }
}

/// The 2024 transport posts to one path and listens on another, so its sessions belong to the host.
pub fn http_session(exchange: &Exchange, hasher: &ahash::RandomState) -> Option<Digest> {
    let server = if exchange.is_legacy_sse { exchange.server.authority } else { exchange.server.endpoint };
    Some(Digest(hasher.hash_one((server, exchange.session?))))
}
