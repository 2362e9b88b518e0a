//! Takes TLS connections, a bounded number at a time, and counts the clients that it refuses.

use std::{
    io,
    net::IpAddr,
    sync::{Arc, Mutex, PoisonError, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use rustls::ServerConfig;
use tokio::{
    net::TcpStream,
    sync::{Semaphore, watch},
    time::timeout,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::certificates::Certificates;
use crate::output::{listener::TlsCounts, terminal::warn_directly};

/// Each holds up to 64 KiB of a stranger's bytes. Further connections wait their turn.
const MAX_HANDSHAKES: usize = 128;
/// From the connection to the end of its handshake.
const PATIENCE: Duration = Duration::from_secs(10);
/// The files are looked at when a client connects, and no more often than this.
const RENEWAL: Duration = Duration::from_secs(1);

pub struct Handshakes {
    renewal: Mutex<Renewal>,
    turns: Semaphore,
    counts: Arc<TlsCounts>,
    last_refusal: watch::Sender<String>,
}

struct Renewal {
    certificates: Certificates,
    looked: Instant,
    /// Why the files could not be used at the last look.
    obstacle: Option<String>,
}

impl Handshakes {
    pub fn new(certificates: Certificates) -> Self {
        Self {
            renewal: Renewal { certificates, looked: Instant::now(), obstacle: None }.into(),
            turns: Semaphore::new(MAX_HANDSHAKES),
            counts: Arc::default(),
            last_refusal: Default::default(),
        }
    }

    pub fn counts(&self) -> Arc<TlsCounts> {
        Arc::clone(&self.counts)
    }

    /// How many clients were refused, and why the last one was.
    pub fn refusals(&self) -> (u64, String) {
        (self.counts.refused_clients.load(Relaxed), self.last_refusal.borrow().clone())
    }

    pub async fn secure(self: Arc<Self>, stream: TcpStream) -> Option<TlsStream<TcpStream>> {
        let client = stream.peer_addr().ok()?.ip();
        let outcome = timeout(PATIENCE, self.shake(stream)).await;
        let outcome = outcome.unwrap_or_else(|_| Err(io::Error::other("its handshake took over 10 s")));
        outcome.inspect_err(|error| self.note_refusal(client, error)).ok()?
    }

    /// Gives nothing for a probe of the port, which hangs up without a word.
    async fn shake(&self, stream: TcpStream) -> io::Result<Option<TlsStream<TcpStream>>> {
        if stream.peek(&mut [0]).await.unwrap_or(0) == 0 {
            return Ok(None);
        }
        let _turn = self.turns.acquire().await;
        TlsAcceptor::from(self.config()).accept(stream).await.map(Some)
    }

    fn config(&self) -> Arc<ServerConfig> {
        let renewal = &mut *self.renewal.lock().unwrap_or_else(PoisonError::into_inner);
        if renewal.looked.elapsed() >= RENEWAL {
            let obstacle = renewal.certificates.renew().err().map(|error| format!("{error:#}"));
            if let Some(news) = obstacle.as_ref().filter(|_| obstacle != renewal.obstacle) {
                warn_directly(&format!("the gate keeps its earlier certificates: {news}"));
            }
            self.counts.has_stale_certificates.store(obstacle.is_some(), Relaxed);
            (renewal.looked, renewal.obstacle) = (Instant::now(), obstacle);
        }
        renewal.certificates.config()
    }

    fn note_refusal(&self, client: IpAddr, error: &io::Error) {
        let cause = match error.get_ref().and_then(|it| it.downcast_ref()) {
            Some(rustls::Error::InvalidMessage(_)) => "it does not speak TLS".into(),
            _ => error.to_string(),
        };
        let refusal = format!("{client}: {cause}");
        // At the 1st, 2nd, 4th and so on, so that a scanner cannot fill the journal.
        let count = self.counts.refused_clients.fetch_add(1, Relaxed) + 1;
        if count.is_power_of_two() {
            warn_directly(&format!("the gate refused a client ({count} so far) at {refusal}"));
        }
        self.last_refusal.send_replace(refusal);
    }
}
