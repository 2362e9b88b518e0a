//! One attempt to hand one request to a collector, in the protocol that it proves to speak.

use std::sync::OnceLock;
use std::time::Duration;

use http::HeaderMap;

use super::connection::{Attempt, Compression, Connection, Message};
use super::destination::Destination;
use super::flags::Protocol;
use super::reply::{Code, Outcome};
use super::retry::Retry;
use correlator_engine::wire::Encoding;

/// What a proxy makes of an HTTP server's 404.
const UNIMPLEMENTED: u8 = 12;

pub(crate) struct Transport {
    first: Connection,
    /// HTTP, where gRPC is only a guess.
    fallback: Option<Connection>,
    /// Known once the collector has answered in either.
    speaks_grpc: OnceLock<bool>,
    pub timeout: Duration,
}

impl Transport {
    pub(super) fn new(destination: Destination) -> anyhow::Result<Self> {
        Ok(Self {
            first: Connection::new(&destination.route, &destination)?,
            fallback: destination
                .fallback
                .as_ref()
                .map(|route| Connection::new(route, &destination))
                .transpose()?,
            speaks_grpc: OnceLock::new(),
            timeout: destination.timeout,
        })
    }

    /// All of the URL that may be shown: some services put a token in the path, too.
    pub fn origin(&self) -> String {
        self.first.url.origin().ascii_serialization()
    }

    pub fn encode(&self, request: impl prost::Message + serde::Serialize) -> serde_json::Result<Message> {
        let (bytes, encoding) = match self.first.protocol {
            Protocol::HttpJson => (serde_json::to_vec(&request)?, Encoding::Json),
            Protocol::HttpProtobuf | Protocol::Grpc => (request.encode_to_vec(), Encoding::Protobuf),
        };
        Ok(Message {
            bytes: bytes.into(),
            encoding,
            compression: Compression::None,
            headers: HeaderMap::new(),
        })
    }

    pub async fn send(&self, message: &Message) -> Outcome {
        self.attempt(message).await.1
    }

    pub async fn attempt(&self, message: &Message) -> Attempt {
        match (&self.fallback, self.speaks_grpc.get()) {
            (None, _) | (_, Some(true)) => self.first.send(message).await,
            (Some(http), Some(false)) => http.send(message).await,
            (Some(http), None) => self.try_both(http, message).await,
        }
    }

    async fn try_both(&self, http: &Connection, message: &Message) -> Attempt {
        let by_grpc = self.first.send(message).await;
        match &by_grpc {
            (Some(Code::Grpc(code)), _) if *code != UNIMPLEMENTED => {
                let _ = self.speaks_grpc.set(true);
                return by_grpc;
            }
            // It timed out or broke off, so it may have arrived.
            (None, Err(failure)) if failure.retry == Retry::Backoff => return by_grpc,
            _ => {}
        }
        let by_http = http.send(message).await;
        if by_http.1.is_ok() {
            let _ = self.speaks_grpc.set(false);
        }
        if by_http.0.is_some() || by_grpc.0.is_none() { by_http } else { by_grpc }
    }
}
