//! One attempt to hand one request to a collector, over any of the three protocols.

use std::error::Error;
use std::io::{self, Write};
use std::net::IpAddr;
use std::time::Duration;

use anyhow::anyhow;
use flate2::Compression;
use flate2::write::GzEncoder;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, TE};
use http::{HeaderMap, HeaderValue};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use prost::bytes::Bytes;
use reqwest::{Client, Url, redirect};

use super::config::{Destination, Protocol};
use super::reply::{self, Code, Failure, LARGEST_REPLY, Outcome};
use super::retry::Retry;
use super::{grpc, tls};
use crate::span::Encoding;

const PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";

pub(crate) struct Transport {
    client: Client,
    url: Url,
    headers: HeaderMap,
    protocol: Protocol,
    gzip: bool,
    pub timeout: Duration,
}

impl Transport {
    pub(super) fn new(destination: Destination) -> anyhow::Result<Self> {
        let Destination { url, protocol, mut headers, timeout, gzip, tls } = destination;
        let is_grpc = protocol == Protocol::Grpc;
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
        if is_loopback(&url) || (is_grpc && tls.is_none()) {
            client = client.no_proxy();
        }
        let client = tls::configure(client, tls).build().map_err(|error| {
            anyhow!(
                "cannot set up TLS for the OTLP endpoint: {}; install the system's root certificates or set \
                 OTEL_EXPORTER_OTLP_CERTIFICATE",
                root_cause(&error.without_url())
            )
        })?;

        let content_type = match protocol {
            Protocol::HttpProtobuf => PROTOBUF,
            Protocol::HttpJson => JSON,
            Protocol::Grpc => "application/grpc",
        };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        if is_grpc {
            headers.insert(TE, HeaderValue::from_static("trailers"));
            headers.insert("grpc-timeout", format!("{}m", timeout.as_millis()).try_into()?);
        }
        if gzip {
            let name = if is_grpc { "grpc-encoding".try_into()? } else { CONTENT_ENCODING };
            headers.insert(name, HeaderValue::from_static("gzip"));
        }
        Ok(Self { client, url, headers, protocol, gzip, timeout })
    }

    /// All of the URL that may be shown: some services put a token in the path, too.
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    pub fn is_grpc(&self) -> bool {
        self.protocol == Protocol::Grpc
    }

    pub fn encode(&self, request: impl prost::Message + serde::Serialize) -> io::Result<Bytes> {
        self.pack(match self.protocol {
            Protocol::HttpJson => serde_json::to_vec(&request)?.into(),
            Protocol::HttpProtobuf | Protocol::Grpc => request.encode_to_vec().into(),
        })
    }

    pub async fn send(&self, body: Bytes) -> Outcome {
        self.post(self.headers.clone(), body, &mut None).await
    }

    /// Sends another's message, in its own encoding. The configured headers replace those of the same name.
    pub async fn relay(
        &self,
        mut headers: HeaderMap,
        message: Bytes,
        encoding: Encoding,
    ) -> (Option<Code>, Outcome) {
        headers.extend(self.headers.clone());
        if !self.is_grpc() {
            let content_type = if encoding == Encoding::Json { JSON } else { PROTOBUF };
            headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        }
        let mut code = None;
        let outcome = match self.pack(message) {
            Ok(body) => self.post(headers, body, &mut code).await,
            Err(error) => Err(Failure::new("cannot compress the request", &error.to_string(), Retry::Never)),
        };
        (code, outcome)
    }

    fn pack(&self, mut body: Bytes) -> io::Result<Bytes> {
        if self.gzip {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(&body)?;
            body = encoder.finish()?.into();
        }
        Ok(if self.is_grpc() { grpc::frame(&body, self.gzip).into() } else { body })
    }

    async fn post(&self, headers: HeaderMap, body: Bytes, code: &mut Option<Code>) -> Outcome {
        let request = self.client.post(self.url.clone()).headers(headers).body(body);
        let response = request.send().await.map_err(|error| self.no_reply(error))?;
        let (head, body) = http::Response::from(response).into_parts();
        let (trailers, body) = match Limited::new(body, LARGEST_REPLY).collect().await {
            Ok(collected) => (collected.trailers().cloned(), collected.to_bytes()),
            Err(error) if error.is::<LengthLimitError>() => return Err(Failure::too_large()),
            Err(_) if self.is_grpc() => {
                return Err(Failure::new("the reply broke off before its gRPC status", "", Retry::Backoff));
            }
            // The HTTP status has settled the matter; retrying a success would duplicate the records.
            Err(_) => (None, Bytes::new()),
        };
        let by_grpc = trailers.as_ref().unwrap_or(&head.headers).get("grpc-status");
        let by_grpc = by_grpc.and_then(|code| code.to_str().ok()?.parse().ok()).filter(|_| self.is_grpc());
        *code = Some(by_grpc.map_or(Code::Http(head.status.as_u16()), Code::Grpc));
        if self.is_grpc() {
            grpc::outcome(head.status, &head.headers, &body, trailers.as_ref())
        } else {
            reply::from_http(head.status, &head.headers, &body)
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
            let spoken = if self.protocol == Protocol::Grpc { "gRPC" } else { "HTTP" };
            Failure::new(&format!("the connection ended with no {spoken} reply"), &cause, Retry::Reconnect)
        }
    }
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
