//! Takes connections and requests, within the gate's limits.

use std::{
    convert::Infallible,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc,
    },
    time::Duration,
};

use http::{HeaderValue, Request, StatusCode, header::VIA, request::Parts};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use memchr::memmem;
use nix::sys::eventfd::EventFd;
use prost::bytes::Bytes;
use tokio::{
    net::TcpListener,
    sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch},
    time::timeout,
};

use super::{
    annotate::annotate,
    answer::{self, Answer, Refusal},
    format::Format,
    handshakes::Handshakes,
    pending::PendingExport,
    request::{self, MAX_REQUEST},
};
use crate::output::{
    export::{Compression, Message, Receipt, SignalKind, Transports},
    listener,
};
use correlator_engine::{
    decode::spans::join::{self, Remainder},
    wire::Encoding,
};

pub const MAX_REQUESTS: usize = 256;
/// For all bodies together, as they came and inflated. One of the largest size fits.
const MAX_BYTES: usize = 2 * MAX_REQUEST;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Server {
    backends: Transports,
    to_engine: mpsc::Sender<PendingExport>,
    wakeup: Arc<EventFd>,
    requests: Semaphore,
    bytes: Arc<Semaphore>,
    /// Marks what this gate has forwarded, to know it if it comes back.
    via: HeaderValue,
    forwarded: AtomicU64,
    refused: AtomicU64,
    last_refusal: watch::Sender<String>,
}

pub struct Totals {
    forwarded: u64,
    refused: u64,
    last_refusal: String,
    connections_not_kept: u64,
    /// How many, and why the last one was.
    refused_clients: (u64, String),
}

impl Server {
    pub fn new(backends: Transports, to_engine: mpsc::Sender<PendingExport>, wakeup: Arc<EventFd>) -> Self {
        let via = format!("1.1 correlator-{:016x}", fastrand::u64(..));
        Self {
            backends,
            to_engine,
            wakeup,
            requests: Semaphore::new(MAX_REQUESTS),
            bytes: Semaphore::new(MAX_BYTES).into(),
            via: via.try_into().expect("it is ASCII"),
            forwarded: 0.into(),
            refused: 0.into(),
            last_refusal: Default::default(),
        }
    }

    pub async fn run(
        self,
        listener: TcpListener,
        handshakes: Option<Handshakes>,
        stopping: watch::Receiver<bool>,
    ) -> Totals {
        let server = Arc::new(self);
        let shared = Arc::clone(&server);
        let handle = move |request| {
            let server = Arc::clone(&shared);
            async move { Ok::<_, Infallible>(server.answer(request).await) }
        };
        let (handshakes, grace) = (handshakes.map(Arc::new), server.backends.longest_timeout());
        let connections_not_kept = match &handshakes {
            Some(handshakes) => {
                let secure = |stream| Arc::clone(handshakes).secure(stream);
                listener::serve_admitted(listener, secure, handle, stopping, grace).await
            }
            None => listener::serve(listener, handle, stopping, grace).await,
        };
        let last_refusal = server.last_refusal.borrow().clone();
        Totals {
            forwarded: server.forwarded.load(Relaxed),
            refused: server.refused.load(Relaxed),
            last_refusal,
            connections_not_kept,
            refused_clients: handshakes.map(|it| it.refusals()).unwrap_or_default(),
        }
    }

    async fn answer(&self, request: Request<Incoming>) -> Answer {
        let (head, body) = request.into_parts();
        let format = Format::of(&head.headers);
        let result = async {
            let signal = request::signal(&head)?;
            let format = format.ok_or(Refusal::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "send application/x-protobuf or application/json",
            ))?;
            Ok(answer::accepted(self.forward(&head, body, signal, format).await?, signal, format))
        };
        let result: Result<Answer, Refusal> = result.await;
        match result {
            Ok(answer) => {
                self.forwarded.fetch_add(1, Relaxed);
                answer
            }
            Err(refusal) => {
                self.refused.fetch_add(1, Relaxed);
                self.last_refusal.send_replace(refusal.message.clone());
                refusal.answer(format.unwrap_or(Format::Http(Encoding::Json)))
            }
        }
    }

    async fn forward(
        &self,
        head: &Parts,
        body: Incoming,
        signal: SignalKind,
        format: Format,
    ) -> Result<Receipt, Refusal> {
        let _permit = self.requests.try_acquire().map_err(|_| Refusal::busy())?;
        if head
            .headers
            .get_all(VIA)
            .iter()
            .any(|via| memmem::find(via.as_bytes(), self.via.as_bytes()).is_some())
        {
            return Err(Refusal::new(
                StatusCode::LOOP_DETECTED,
                "the gate's endpoint leads back to the gate",
            ));
        }
        let backend = self.backends.of(signal);
        let backend =
            backend.ok_or(Refusal::new(StatusCode::NOT_FOUND, "the gate has no endpoint for this signal"))?;

        let mut memory = Memory { pool: Arc::clone(&self.bytes), permit: None };
        let body = timeout(BODY_TIMEOUT, read(body, &mut memory)).await;
        let body =
            body.map_err(|_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body did not come in 30 s"))??;
        let mut message = request::message(&head.headers, format, body, |bytes| memory.reserve(bytes))?;
        if signal == SignalKind::Traces {
            message.bytes = self.screen(&message).await?;
            // Join records are for the gate alone, and nobody has asked to store them.
            let is_readable = !matches!(message.compression, Compression::Unknown(_));
            match is_readable.then(|| join::strip(&message.bytes, message.encoding)).flatten() {
                Some(Remainder::Nothing) => return Ok(Receipt::default()),
                Some(Remainder::Some(rest)) => message.bytes = rest.into(),
                Some(Remainder::All) | None => {}
            }
        }
        message.headers.append(VIA, self.via.clone());
        let (code, outcome) = backend.attempt(&message).await;
        outcome.map_err(|failure| Refusal::of_backend(code, &failure))
    }

    async fn screen(&self, message: &Message) -> Result<Bytes, Refusal> {
        let (body, encoding) = (message.bytes.clone(), message.encoding);
        let is_readable = !matches!(message.compression, Compression::Unknown(_));
        let (verdict, awaited) = oneshot::channel();
        // With the engine gone, the spans pass as they are.
        let _ =
            self.to_engine.send(PendingExport { body: is_readable.then(|| body.clone()), encoding, verdict });
        let _ = self.wakeup.write(1);
        let malformed = || Refusal::new(StatusCode::BAD_REQUEST, "the body is not an OTLP trace export");
        match awaited.await {
            Ok(None) => Err(malformed()),
            Ok(Some(additions)) if additions.values().any(|pairs| !pairs.is_empty()) => {
                Ok(annotate(&body, encoding, &additions).ok_or_else(malformed)?.into())
            }
            Ok(Some(_)) | Err(_) => Ok(body),
        }
    }
}

/// One request's share of the bytes that all may hold.
struct Memory {
    pool: Arc<Semaphore>,
    permit: Option<OwnedSemaphorePermit>,
}

impl Memory {
    fn reserve(&mut self, bytes: usize) -> Result<(), Refusal> {
        let mut more =
            Arc::clone(&self.pool).try_acquire_many_owned(bytes as u32).map_err(|_| Refusal::busy())?;
        if let Some(permit) = self.permit.take() {
            more.merge(permit);
        }
        self.permit = Some(more);
        Ok(())
    }
}

async fn read(mut body: Incoming, memory: &mut Memory) -> Result<Bytes, Refusal> {
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, "the body broke off"))?;
        let Some(data) = frame.data_ref() else { continue };
        if bytes.len() + data.len() > MAX_REQUEST {
            return Err(request::too_large());
        }
        memory.reserve(data.len())?;
        bytes.extend_from_slice(data);
    }
    Ok(bytes.into())
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if (self.forwarded, self.refused, self.refused_clients.0) == (0, 0, 0) {
            return f.write_str("nothing was sent to the gate; point the agent's OTLP endpoint at it");
        }
        write!(f, "requests through the gate: {} forwarded", self.forwarded)?;
        if self.refused > 0 {
            write!(f, ", {} refused ({})", self.refused, self.last_refusal)?;
        }
        if let (count @ 1.., last) = &self.refused_clients {
            write!(f, "; clients refused: {count} ({last})")?;
        }
        if self.connections_not_kept > 0 {
            let count = self.connections_not_kept;
            write!(f, "; connections closed after one request, since too many were open: {count}")?;
        }
        Ok(())
    }
}
