//! What has been learnt about channels and servers: which pipes form a pair, which way each runs,
//! and who speaks MCP.

use std::hash::BuildHasher;

use super::scope::Scope;
use crate::{
    model::state::session::SessionKey,
    table::{Ledger, Table},
    wire::{Channel, Digest, Direction, Exchange, Protocol, Request, Route, Sighting, Time},
};

const MAX_CHANNELS: usize = 65_536;
const MAX_CLOSED: usize = 4096;
const MAX_SERVERS: usize = 16_384;

#[derive(Clone, Copy, Default)]
pub struct Known {
    partner: Option<Channel>,
    direction: Option<Direction>,
    speaks_mcp: bool,
    is_adopted: bool,
    /// If a relay reads or writes it: the first channel of that way.
    pub origin: Option<Channel>,
    /// Its writer has opened a session of its own on it, or merges several on it, and so is no relay.
    pub is_gateways: bool,
    /// Requests on it have also gone another way. That means a log only while nothing has answered it.
    pub has_repeats: bool,
    pub unanswered: u16,
    /// When a reply to it was last seen that could not be paired.
    pub last_stray: Time,
}

impl Known {
    pub fn is_log(&self) -> bool {
        self.has_repeats && self.partner.is_none()
    }
}

/// What a request is, by the channel or the server that it goes to.
#[derive(Clone, Copy)]
pub struct Class {
    pub protocol: Protocol,
    pub direction: Direction,
    /// It is on a channel whose partner a reply has proved.
    pub is_paired: bool,
    pub is_relayed: bool,
    pub may_be_copy: bool,
}

pub struct Peers {
    /// Those that have hung up are set aside, and may yet revive.
    channels: Table<Channel, Known>,
    /// For each event stream with no head: the scope whose replies it carries.
    adopted: Table<Channel, Scope>,
    mcp_servers: Table<Digest, ()>,
    /// For an endpoint to which requests were redirected: the one that they were first sent to.
    moved_from: Table<Digest, Digest>,
    hasher: foldhash::quality::RandomState,
}

impl Peers {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            channels: Table::with_side(
                ledger.live("channels", MAX_CHANNELS),
                ledger.recent("closed channels", MAX_CLOSED),
            ),
            adopted: Table::new(ledger.recent("adopted channels", MAX_CHANNELS)),
            mcp_servers: Table::new(ledger.live("MCP servers", MAX_SERVERS)),
            moved_from: Table::new(ledger.recent("redirects", MAX_SERVERS)),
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

    /// Leaves the partner's own as it is. A relay on one way only makes three channels of a pair.
    pub fn pair_one_way(&mut self, channel: Channel, partner: Channel) {
        self.learn(channel, |known| known.partner = known.partner.or(Some(partner)));
    }

    pub fn known(&self, channel: Channel) -> Known {
        self.channels.get(&channel).copied().unwrap_or_default()
    }

    pub fn note_redirect(&mut self, from: Digest, to: Digest) {
        if from != to {
            self.moved_from.insert(to, from);
        }
    }

    pub fn adopted(&self, channel: Channel) -> Option<Scope> {
        self.adopted.get(&channel).filter(|_| self.known(channel).is_adopted).copied()
    }

    pub fn adopt(&mut self, channel: Channel, scope: Scope) {
        self.learn(channel, |known| known.is_adopted = true);
        self.adopted.insert(channel, scope);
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
        let mut known = Known::default();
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
                known = self.learn(channel, |known| {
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
        let (is_relayed, may_be_copy) =
            (known.origin.is_some(), protocol != Protocol::Http && !known.is_gateways);
        Some(Class { protocol, direction, is_paired, is_relayed, may_be_copy })
    }

    /// Which way a message goes.
    pub fn way(&self, channel: Channel, route: &Route) -> Direction {
        match route {
            Route::Http(exchange) => exchange.direction,
            Route::Events => Direction::ToClient,
            Route::Lines => self.direction(channel, self.channels.get(&channel)),
        }
    }

    /// The MCP session of a message.
    pub fn session(&self, channel: Channel, route: &Route) -> SessionKey {
        if let Route::Http(exchange) = route {
            return self
                .http_session(exchange)
                .map_or(SessionKey::Sessionless(exchange.server.endpoint), SessionKey::Http);
        }
        let known = self.channels.get(&channel);
        if known.is_some_and(|known| known.is_adopted)
            && let Some(&Scope::Session(session, _)) = self.adopted.get(&channel)
        {
            return SessionKey::Http(session);
        }
        match self.direction(channel, known) {
            Direction::ToServer => SessionKey::Lines(channel),
            Direction::ToClient => {
                let requests = self.partner(channel).unwrap_or(channel);
                SessionKey::Lines(self.known(requests).origin.unwrap_or(requests))
            }
        }
    }

    /// The 2024 transport posts to one path and listens on another, so its sessions belong to the host.
    pub fn http_session(&self, exchange: &Exchange) -> Option<Digest> {
        let server =
            if exchange.is_legacy_sse { exchange.server.authority } else { exchange.server.endpoint };
        let (session, first) = (exchange.session?, self.moved_from.get(&server));
        Some(Digest(self.hasher.hash_one((first.unwrap_or(&server), session))))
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
    pub fn learn(&mut self, channel: Channel, change: impl FnOnce(&mut Known)) -> Known {
        let (handle, known) = self.channels.enter(channel, |_| Known::default(), |_, _| {});
        change(known);
        let known = *known;
        self.channels.bring_back(handle, |_, _| {});
        known
    }
}
