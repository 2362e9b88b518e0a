//! What systemd is told. The socket is opened once and never waited for, unlike that of `sd_notify::notify`, so it
//! needs no privilege later on and cannot hold up capture.

use std::{
    env, io,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use sd_notify::NotifyState;

use crate::output::terminal::printable;

/// In each period of the watchdog, so that one late turn of the loop does no harm.
const SIGNS_OF_LIFE: u32 = 4;

pub struct Manager {
    socket: Option<(UnixDatagram, SocketAddr)>,
    /// The pause between signs of life, and the time of the next.
    watchdog: Option<(Duration, Instant)>,
}

impl Manager {
    pub fn connect() -> Result<Self> {
        let socket = env::var_os("NOTIFY_SOCKET").map(|name| -> io::Result<_> {
            let address = match name.as_encoded_bytes().strip_prefix(b"@") {
                Some(name) => SocketAddr::from_abstract_name(name)?,
                None => SocketAddr::from_pathname(&name)?,
            };
            let socket = UnixDatagram::unbound()?;
            socket.set_nonblocking(true)?;
            socket.connect_addr(&address)?;
            Ok((socket, address))
        });
        Ok(Self {
            socket: socket.transpose().context("cannot reach NOTIFY_SOCKET; unset it")?,
            watchdog: sd_notify::watchdog_enabled().map(|period| (period / SIGNS_OF_LIFE, Instant::now())),
        })
    }

    /// `systemctl status` shows the news.
    pub fn ready(&self, news: Option<&str>) {
        let news = news.map(|news| printable(news).to_string());
        self.tell([NotifyState::Ready].into_iter().chain(news.as_deref().map(NotifyState::Status)));
    }

    pub fn reloading(&self) {
        self.tell([NotifyState::Reloading].into_iter().chain(NotifyState::monotonic_usec_now()));
    }

    pub fn stopping(&self) {
        self.tell([NotifyState::Stopping].into_iter());
    }

    pub fn show_life(&mut self) {
        if let Some((pause, _)) = self.watchdog.filter(|&(_, next)| next <= Instant::now()) {
            self.watchdog = Some((pause, Instant::now() + pause));
            self.tell([NotifyState::Watchdog].into_iter());
        }
    }

    fn tell<'a>(&self, states: impl Iterator<Item = NotifyState<'a>>) {
        let Some((socket, address)) = &self.socket else { return };
        let message: String = states.map(|state| format!("{state}\n")).collect();
        // A manager that has started again may have a new socket at the old address.
        let _ = socket.send(message.as_bytes()).or_else(|_| socket.send_to_addr(message.as_bytes(), address));
    }
}
