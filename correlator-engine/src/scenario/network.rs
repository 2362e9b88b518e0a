//! What lies between the two ends of a scenario's connections.

use std::cell::Cell;

use crate::wire::Address;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Network {
    Loopback,
    /// The server has another address and port than its client connects to, as behind a Kubernetes Service.
    Service,
    /// The client's address and port are changed too.
    Masquerade,
    /// The client connects to loopback, and a proxy that is not observed connects to a container.
    Published,
    /// All clients have one private address and port, each in a network namespace of its own.
    Namespaces,
}

thread_local! {
    static CURRENT: Cell<Network> = const { Cell::new(Network::Loopback) };
}

impl Network {
    pub const TRANSLATED: [Self; 3] = [Self::Service, Self::Masquerade, Self::Published];

    /// Every connection that `play` makes goes over this network, so that any scenario can be played on it.
    pub fn carry<T>(self, play: impl FnOnce() -> T) -> T {
        let before = CURRENT.replace(self);
        let result = play();
        CURRENT.set(before);
        result
    }

    pub(super) fn current() -> Self {
        CURRENT.get()
    }

    /// The client's address and the server's: as the client sees them, and as the server does.
    pub fn addresses(self, client_port: u16, server_port: u16) -> [[Address; 2]; 2] {
        let loopback = |port| Address::Tcp { ip: [127, 0, 0, 1].into(), port, namespace: 1 };
        let private = |host, port| Address::Tcp { ip: [10, 0, 0, host].into(), port, namespace: 0 };
        let (client, service, pod) =
            (private(1, client_port), private(2, server_port), private(3, server_port ^ 0x4000));
        let node = private(4, client_port - 20_000);
        match self {
            Self::Loopback => [[loopback(client_port), loopback(server_port)]; 2],
            Self::Service => [[client, service], [client, pod]],
            Self::Masquerade => [[client, service], [node, pod]],
            Self::Published => [[loopback(client_port), loopback(server_port)], [node, pod]],
            Self::Namespaces => [[private(1, 40_000), private(2, 80)]; 2],
        }
    }
}
