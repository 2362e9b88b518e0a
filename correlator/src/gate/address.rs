//! Where a server of ours listens.

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs, UdpSocket},
    str::FromStr,
};

use anyhow::{Result, anyhow};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listen(SocketAddr);

impl FromStr for Listen {
    type Err = &'static str;

    /// A bare port is of the loopback address.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let port = text.strip_prefix("localhost:").or(text.strip_prefix(':')).unwrap_or(text).parse::<u16>();
        let address = port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).ok();
        let address = address.or_else(|| text.to_socket_addrs().ok()?.next());
        address.map(Self).ok_or("give a port, or an address and a port such as 0.0.0.0:4318")
    }
}

impl<'de> serde::Deserialize<'de> for Listen {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl Listen {
    pub fn bind(self) -> Result<TcpListener> {
        TcpListener::bind(self.0)
            .map_err(|cause| anyhow!("cannot listen on {}: {cause}; choose another address", self.0))
    }

    /// Whether a connection to `target` would arrive here.
    pub fn is_reached_by(self, target: SocketAddr) -> bool {
        let (own, ip) = (self.0.ip().to_canonical(), target.ip().to_canonical());
        // Only an address of this host can be bound.
        let is_of_this_host = || UdpSocket::bind((ip, 0)).is_ok();
        target.port() == self.0.port()
            && (ip == own
                || (ip.is_unspecified() && own.is_loopback())
                || (own.is_unspecified() && is_of_this_host()))
    }
}
