//! The client of one endpoint, in one of the three protocols.

use std::error::Error;
use std::io::Write;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::anyhow;
use flate2::write::GzEncoder;
use http::header::{CONTENT_TYPE, TE};
use http::{HeaderMap, HeaderValue};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use prost::bytes::Bytes;
use reqwest::{Client, Url, redirect};

use super::destination::{Destination, Route};
use super::flags::Protocol;
use super::reply::{self, Code, Failure, LARGEST_REPLY, Outcome};
use super::retry::Retry;
use super::signal::SignalKind;
use super::tls::{self, Tls};
use super::{convert, grpc};
use correlator_engine::wire::Encoding;

const PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";
const GRPC: &str = "application/grpc";

/// One export request, ours or one that the gate passes on.
pub(crate) struct Message {
    pub bytes: Bytes,
    pub encoding: Encoding,
    pub compression: Compression,
    /// Its sender's. The configured headers replace those of the same name.
    pub headers: HeaderMap,
}

/// How its sender sent it.
pub(crate) enum Compression {
    None,
    /// It has been inflated, and is to be compressed again.
    Undone,
    /// The bytes are still in this coding, which we do not know.
    Unknown(HeaderValue),
}

/// The status of the reply, if there was one, and what it means.
pub(super) type Attempt = (Option<Code>, Outcome);

pub(super) struct Connection {
    /// With the certificates that it was made with.
    client: Mutex<(Client, Option<Tls>)>,
    pub url: Url,
    pub protocol: Protocol,
    signal: SignalKind,
    headers: HeaderMap,
    gzip: bool,
    timeout: Duration,
}

impl Connection {
    pub fn new(route: &Route, destination: &Destination) -> anyhow::Result<Self> {
        let (url, protocol, mut headers) = (route.url.clone(), route.protocol, destination.headers.clone());
        let Destination { signal, timeout, gzip, ref tls, .. } = *destination;
        let is_grpc = protocol == Protocol::Grpc;
        let client = Mutex::new((client(&url, is_grpc, timeout, tls.clone())?, tls.clone()));
        if is_grpc {
            headers.insert(TE, HeaderValue::from_static("trailers"));
            headers.insert("grpc-timeout", format!("{}m", timeout.as_millis()).try_into()?);
        }
        Ok(Self { client, url, protocol, signal, headers, gzip, timeout })
    }

    pub async fn send(&self, message: &Message) -> Attempt {
        let mut code = None;
        let outcome = match self.pack(message) {
            Ok((headers, body)) => self.post(headers, body, &mut code).await,
            Err(failure) => Err(failure),
        };
        (code, outcome)
    }

    fn is_grpc(&self) -> bool {
        self.protocol == Protocol::Grpc
    }

    /// Over HTTP, a message keeps its own encoding.
    fn pack(&self, message: &Message) -> Result<(HeaderMap, Bytes), Failure> {
        let (content_type, plain) = match (self.is_grpc(), message.encoding) {
            (false, Encoding::Json) => (JSON, message.bytes.clone()),
            (false, Encoding::Protobuf) => (PROTOBUF, message.bytes.clone()),
            (true, Encoding::Protobuf) => (GRPC, message.bytes.clone()),
            (true, Encoding::Json) => match convert::to_protobuf(self.signal, &message.bytes) {
                Some(converted) => (GRPC, converted.into()),
                None => {
                    return Err(Failure::new(
                        "it takes gRPC, and this JSON cannot be converted",
                        "",
                        Retry::Never,
                    ));
                }
            },
        };
        let (coding, body) = match &message.compression {
            Compression::Unknown(coding) => (Some(coding.clone()), plain),
            Compression::None if !self.gzip => (None, plain),
            Compression::None | Compression::Undone => (Some(HeaderValue::from_static("gzip")), gzip(&plain)),
        };
        let body = if self.is_grpc() { grpc::frame(&body, coding.is_some()).into() } else { body };

        let mut headers = message.headers.clone();
        headers.extend(self.headers.clone());
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        if let Some(coding) = coding {
            headers.insert(if self.is_grpc() { "grpc-encoding" } else { "content-encoding" }, coding);
        }
        Ok((headers, body))
    }

    async fn post(&self, headers: HeaderMap, body: Bytes, code: &mut Option<Code>) -> Outcome {
        let request = self.client.lock().unwrap_or_else(PoisonError::into_inner).0.post(self.url.clone());
        let response = request.headers(headers).body(body).send().await;
        let response = response.inspect_err(|_| self.renew()).map_err(|error| self.no_reply(error))?;
        let (head, body) = http::Response::from(response).into_parts();
        let (trailers, body) = match Limited::new(body, LARGEST_REPLY).collect().await {
            Ok(collected) => (collected.trailers().cloned(), collected.to_bytes()),
            Err(error) if error.is::<LengthLimitError>() => return Err(Failure::too_large()),
            Err(_) if self.is_grpc() => {
                return Err(Failure::new("the reply broke off before its gRPC status", "", Retry::Backoff));
            }
            Err(_) if head.status.is_success() && reply::is_web_page(&head.headers) => {
                return Err(Failure::not_otlp());
            }
            // The HTTP status has settled the matter; retrying a success would duplicate the records.
            Err(_) => (None, Bytes::new()),
        };
        *code = Some(Code::Http(head.status.as_u16()));
        if self.is_grpc() {
            let grpc_status = trailers.as_ref().unwrap_or(&head.headers).get("grpc-status");
            if let Some(status) = grpc_status.and_then(|status| status.to_str().ok()?.parse().ok()) {
                *code = Some(Code::Grpc(status));
            }
            grpc::outcome(head.status, &head.headers, &body, trailers.as_ref())
        } else {
            reply::from_http(head.status, &head.headers, &body)
        }
    }

    /// A connection may have failed because a certificate has run out, and its file holds the next one by now.
    fn renew(&self) {
        let mut current = self.client.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(tls) = current.1.as_ref().and_then(Tls::renewed)
            && let Ok(client) = client(&self.url, self.is_grpc(), self.timeout, Some(tls.clone()))
        {
            *current = (client, Some(tls));
        }
    }

    fn no_reply(&self, error: reqwest::Error) -> Failure {
        let error = error.without_url();
        let cause = root_cause(&error);
        if error.is_timeout() {
            let what = format!("no reply in {} ms (OTEL_EXPORTER_OTLP_TIMEOUT)", self.timeout.as_millis());
            Failure::new(&what, "", Retry::Backoff)
        } else if error.is_connect() {
            Failure::new("cannot connect", &cause, Retry::Reconnect)
        } else if error.is_builder() {
            Failure::new("cannot make the request", &cause, Retry::Never)
        } else {
            // This is how a gRPC port answers HTTP, and the reverse, so the protocol is worth naming.
            let spoken = if self.is_grpc() { "gRPC" } else { "HTTP" };
            Failure::new(&format!("the connection ended with no {spoken} reply"), &cause, Retry::Reconnect)
        }
    }
}

fn client(url: &Url, is_grpc: bool, timeout: Duration, tls: Option<Tls>) -> anyhow::Result<Client> {
    let mut client = Client::builder()
        .user_agent(concat!("correlator/", env!("CARGO_PKG_VERSION")))
        .timeout(timeout)
        // A redirect would carry the configured headers to a host that the user did not name.
        .redirect(redirect::Policy::none())
        // Expiring idle connections takes a timer, which would wake an idle process.
        .pool_idle_timeout(None);
    if is_grpc {
        client = client.http2_prior_knowledge();
    }
    // A proxy cannot reach this host's loopback, and does not speak HTTP/2 in the clear.
    if is_loopback(url) || (is_grpc && tls.is_none()) {
        client = client.no_proxy();
    }
    tls::configure(client, tls).build().map_err(|error| {
        anyhow!(
            "cannot set up TLS for the OTLP endpoint: {}; install the system's root certificates or set \
                 OTEL_EXPORTER_OTLP_CERTIFICATE",
            root_cause(&error.without_url())
        )
    })
}

fn gzip(plain: &[u8]) -> Bytes {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(plain).and_then(|()| encoder.finish()).expect("memory takes every write").into()
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

/// The outer errors only say which layer passed it on.
fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
