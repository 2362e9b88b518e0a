//! Where a server of ours listens.

use std::{
    fmt, io,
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

impl fmt::Display for Listen {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug)]
pub struct PortInUse(pub SocketAddr);

impl fmt::Display for PortInUse {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "cannot listen on {}: it is in use; choose another address", self.0)
    }
}

impl std::error::Error for PortInUse {}

impl Listen {
    pub fn bind(self) -> Result<TcpListener> {
        TcpListener::bind(self.0).map_err(|cause| match cause.kind() {
            io::ErrorKind::AddrInUse => PortInUse(self.0).into(),
            _ => anyhow!("cannot listen on {}: {cause}; choose another address", self.0),
        })
    }

    pub fn is_loopback(self) -> bool {
        self.0.ip().to_canonical().is_loopback()
    }

    /// Whether a request to `url` would arrive here, by what its name resolves to now.
    pub fn is_named_by(self, url: &reqwest::Url) -> bool {
        url.port_or_known_default() == Some(self.0.port())
            && url.socket_addrs(|| None).into_iter().flatten().any(|address| self.is_reached_by(address))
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
