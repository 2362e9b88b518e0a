//! Receives OTLP, has the engine judge the spans, and forwards everything to the backend.
//!
//! Nothing is stored here: a sender is answered with what the backend answered, so whatever was
//! acknowledged has arrived.

mod annotate;
mod answer;
mod certificates;
mod format;
mod handshakes;
mod pending;
mod request;
mod server;
#[cfg(test)]
mod tests;

use std::{
    collections::VecDeque,
    net::SocketAddr,
    os::fd::{AsFd, BorrowedFd},
    sync::{Arc, mpsc},
    thread,
};

use anyhow::{Context, Result};
pub use certificates::{Certificates, TlsFiles};
use handshakes::Handshakes;
use nix::sys::eventfd::{EfdFlags, EventFd};
use pending::PendingExport;
use tokio::sync::watch;

use crate::output::{export::Backends, listener::TlsCounts};
use correlator_engine::{Engine, wire::Time};

/// The engine's side of the gate. Dropping it lets spans pass unjudged.
pub struct Gate {
    pub address: SocketAddr,
    pub tls: Arc<TlsCounts>,
    /// Both are bounded by the requests that the server takes at once.
    from_server: mpsc::Receiver<PendingExport>,
    waiting: VecDeque<(Time, PendingExport)>,
    wakeup: Arc<EventFd>,
    stop: watch::Sender<bool>,
    thread: thread::JoinHandle<server::Totals>,
}

impl Gate {
    pub fn start(
        listener: std::net::TcpListener,
        backends: Backends,
        certificates: Option<Certificates>,
    ) -> Result<Self> {
        let address = listener.local_addr()?;
        listener.set_nonblocking(true)?;
        let wakeup = Arc::new(EventFd::from_flags(EfdFlags::EFD_NONBLOCK | EfdFlags::EFD_CLOEXEC)?);
        let (to_engine, from_server) = mpsc::channel();
        let (stop, stopping) = watch::channel(false);
        let server = server::Server::new(backends.connect()?, to_engine, Arc::clone(&wakeup));
        let handshakes = certificates.map(Handshakes::new);
        let tls = handshakes.as_ref().map(Handshakes::counts).unwrap_or_default();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let thread = thread::Builder::new().name("gate".into()).spawn(move || {
            let totals = runtime.block_on(server.run(listener, handshakes, stopping));
            runtime.shutdown_background();
            totals
        });
        Ok(Self {
            address,
            tls,
            from_server,
            waiting: VecDeque::new(),
            wakeup,
            stop,
            thread: thread.context("cannot start the gate")?,
        })
    }

    /// Gives verdicts on the exports that came by `judged`, the time up to which the engine has seen all.
    pub fn serve(&mut self, engine: &mut Engine, now: Time, judged: Time) {
        let _ = self.wakeup.read();
        self.waiting.extend(self.from_server.try_iter().map(|export| (now, export)));
        while let Some((_, export)) = self.waiting.pop_front_if(|(came, _)| *came <= judged) {
            export.judge(engine, judged);
        }
    }

    pub fn is_holding(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Lets the requests in progress end, and says what passed.
    pub fn finish(self, engine: &mut Engine, now: Time) -> String {
        self.stop.send_replace(true);
        // The channel ends with the server.
        self.waiting
            .into_iter()
            .map(|(_, export)| export)
            .chain(self.from_server)
            .for_each(|export| export.judge(engine, now));
        self.thread.join().map_or_else(|_| "the gate failed".into(), |totals| totals.to_string())
    }
}

/// Readable when an export has come.
impl AsFd for Gate {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.wakeup.as_fd()
    }
}
