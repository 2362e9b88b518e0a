//! Receives OTLP, has the engine judge the spans, and forwards everything to the backend.
//!
//! Nothing is stored here: a sender is answered with what the backend answered, so whatever was
//! acknowledged has arrived.

mod annotate;
mod answer;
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

use annotate::Additions;
use anyhow::{Context, Result};
use nix::sys::eventfd::{EfdFlags, EventFd};
use prost::bytes::Bytes;
use tokio::sync::{oneshot, watch};

use crate::output::{export::Backends, otlp};
use correlator_engine::{
    Engine,
    wire::{Encoding, GapReason, Time},
};

/// An export that waits for its verdict.
struct Held {
    /// Absent if its compression is one that we cannot undo.
    body: Option<Bytes>,
    encoding: Encoding,
    /// Gets `None` if the export is malformed. If it is dropped, the export passes as it is.
    verdict: oneshot::Sender<Option<Additions>>,
}

impl Held {
    fn judge(self, engine: &mut Engine, now: Time) {
        let Some(body) = self.body else { return engine.gap(GapReason::ContentEncoding, now) };
        let marks = engine.screen(&body, self.encoding, now);
        let additions =
            marks.map(|marks| marks.iter().map(|(id, marks)| (*id, otlp::span_marks(marks))).collect());
        // A sender that has gone will send the spans again.
        let _ = self.verdict.send(additions);
    }
}

/// The engine's side of the gate. Dropping it lets spans pass unjudged.
pub struct Gate {
    pub address: SocketAddr,
    /// Both are bounded by the requests that the server takes at once.
    inbox: mpsc::Receiver<Held>,
    waiting: VecDeque<(Time, Held)>,
    bell: Arc<EventFd>,
    stop: watch::Sender<bool>,
    thread: thread::JoinHandle<server::Tally>,
}

impl Gate {
    pub fn start(listener: std::net::TcpListener, backends: Backends) -> Result<Self> {
        let address = listener.local_addr()?;
        listener.set_nonblocking(true)?;
        let bell = Arc::new(EventFd::from_flags(EfdFlags::EFD_NONBLOCK | EfdFlags::EFD_CLOEXEC)?);
        let (outbox, inbox) = mpsc::channel();
        let (stop, stopping) = watch::channel(false);
        let server = server::Server::new(backends.connect()?, outbox, Arc::clone(&bell));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let thread = thread::Builder::new().name("gate".into()).spawn(move || {
            let tally = runtime.block_on(server.run(listener, stopping));
            runtime.shutdown_background();
            tally
        });
        Ok(Self {
            address,
            inbox,
            waiting: VecDeque::new(),
            bell,
            stop,
            thread: thread.context("cannot start the gate")?,
        })
    }

    /// Gives verdicts on the exports that came by `judged`, the time up to which the engine has seen all.
    pub fn serve(&mut self, engine: &mut Engine, now: Time, judged: Time) {
        let _ = self.bell.read();
        self.waiting.extend(self.inbox.try_iter().map(|held| (now, held)));
        while let Some((_, held)) = self.waiting.pop_front_if(|(came, _)| *came <= judged) {
            held.judge(engine, judged);
        }
    }

    pub fn is_holding(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Lets the requests in progress end, and says what passed.
    pub fn finish(self, engine: &mut Engine, now: Time) -> String {
        self.stop.send_replace(true);
        // The inbox ends with the server.
        self.waiting
            .into_iter()
            .map(|(_, held)| held)
            .chain(self.inbox)
            .for_each(|held| held.judge(engine, now));
        self.thread.join().map_or_else(|_| "the gate failed".into(), |tally| tally.to_string())
    }
}

/// Readable when an export has come.
impl AsFd for Gate {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}
