//! The backend's answer, or the gate's own refusal, in the sender's format.

use std::{convert::Infallible, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use http::{
    HeaderMap, HeaderValue, Response, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use prost::{Message, bytes::Bytes};
use serde_json::json;

use super::format::Format;
use crate::output::export::{Code, ExportResponse, Failure, Receipt, Retry, SignalKind, Status, grpc};
use correlator_engine::wire::Encoding;

pub type Answer = Response<BoxBody<Bytes, Infallible>>;

/// Pairs of an HTTP status and a gRPC code that mean the same, and that no client retries.
const FINAL: [(u16, u8); 8] =
    [(400, 3), (401, 16), (403, 7), (404, 12), (405, 12), (413, 8), (415, 12), (500, 13)];
const UNAVAILABLE: u8 = 14;
const UNKNOWN: u8 = 2;

#[derive(Debug)]
pub struct Refusal {
    http: StatusCode,
    grpc: u8,
    pub message: String,
    pause: Option<Duration>,
}

impl Refusal {
    pub fn new(http: StatusCode, message: &str) -> Self {
        let is_retryable = matches!(http.as_u16(), 408 | 429 | 502..=504);
        let grpc = FINAL
            .iter()
            .find(|pair| pair.0 == http)
            .map_or(if is_retryable { UNAVAILABLE } else { UNKNOWN }, |pair| pair.1);
        Self { http, grpc, message: message.into(), pause: None }
    }

    pub fn busy() -> Self {
        let refusal =
            Self::new(StatusCode::SERVICE_UNAVAILABLE, "the gate has too many requests in progress");
        Self { pause: Some(Duration::from_secs(1)), ..refusal }
    }

    /// A sender retries exactly where the backend's own client would.
    pub fn of_backend(code: Option<Code>, failure: &Failure) -> Self {
        let by_grpc = |grpc| FINAL.iter().find(|pair| pair.1 == grpc).map_or(500, |pair| pair.0);
        let http = match (code, failure.retry) {
            (Some(Code::Http(status @ 400..)), _) => status,
            (Some(Code::Grpc(grpc)), Retry::Never) => by_grpc(grpc),
            (_, Retry::Never) => 500,
            _ => 503,
        };
        let mut refusal = Self::new(
            StatusCode::from_u16(http).unwrap_or_default(),
            &format!("the backend: {}", failure.reason),
        );
        match code {
            Some(Code::Grpc(grpc @ 1..)) => refusal.grpc = grpc,
            _ if failure.retry == Retry::Never && refusal.grpc == UNAVAILABLE => refusal.grpc = UNKNOWN,
            _ => {}
        }
        Self { pause: if let Retry::After(pause) = failure.retry { Some(pause) } else { None }, ..refusal }
    }

    pub fn answer(&self, format: Format) -> Answer {
        let details = self.pause.map(grpc::retry_info).into_iter().collect();
        let status = Status { code: self.grpc.into(), message: self.message.clone(), details };
        let mut answer = match format {
            Format::Http(Encoding::Json) => {
                http(Encoding::Json, json!({"code": self.grpc, "message": self.message}).to_string().into())
            }
            Format::Http(Encoding::Protobuf) => http(Encoding::Protobuf, status.encode_to_vec()),
            Format::Grpc => {
                let mut answer = with_type("application/grpc", Full::default().boxed());
                let message = utf8_percent_encode(&self.message, NON_ALPHANUMERIC).to_string();
                let details = STANDARD_NO_PAD.encode(status.encode_to_vec());
                for (name, value) in [
                    ("grpc-status", self.grpc.to_string()),
                    ("grpc-message", message),
                    ("grpc-status-details-bin", details),
                ] {
                    answer.headers_mut().extend(
                        value.try_into().ok().map(|value| (http::HeaderName::from_static(name), value)),
                    );
                }
                return answer;
            }
        };
        *answer.status_mut() = self.http;
        answer.headers_mut().extend(
            self.pause.map(|pause| (RETRY_AFTER, (pause.as_millis().div_ceil(1000) as u64).max(1).into())),
        );
        answer
    }
}

pub fn accepted(receipt: Receipt, signal: SignalKind, format: Format) -> Answer {
    let partial_success = Some(receipt).filter(|receipt| *receipt != Receipt::default());
    match (format, partial_success) {
        (Format::Http(Encoding::Json), None) => http(Encoding::Json, "{}".into()),
        (Format::Http(Encoding::Json), Some(Receipt { rejected, remark })) => {
            let partial = json!({signal.rejected_key(): rejected.to_string(), "errorMessage": remark});
            http(Encoding::Json, json!({"partialSuccess": partial}).to_string().into())
        }
        (Format::Http(encoding), partial_success) => {
            http(encoding, ExportResponse { partial_success }.encode_to_vec())
        }
        (Format::Grpc, partial_success) => {
            let body = Full::from(grpc::frame(&ExportResponse { partial_success }.encode_to_vec(), false));
            let trailers = HeaderMap::from_iter([(http::HeaderName::from_static("grpc-status"), 0.into())]);
            with_type("application/grpc", body.with_trailers(std::future::ready(Some(Ok(trailers)))).boxed())
        }
    }
}

fn http(encoding: Encoding, body: Vec<u8>) -> Answer {
    let content_type = if encoding == Encoding::Json { "application/json" } else { "application/x-protobuf" };
    with_type(content_type, Full::from(body).boxed())
}

fn with_type(content_type: &'static str, body: BoxBody<Bytes, Infallible>) -> Answer {
    let mut answer = Response::new(body);
    answer.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    answer
}
