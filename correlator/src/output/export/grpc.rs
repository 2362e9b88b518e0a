//! A unary gRPC call, as the bytes and headers of an HTTP/2 exchange.
//!
//! tonic cannot read an untrusted reply: it panics on status details that are not base64, and loses the code if
//! the message is not UTF-8.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use http::{HeaderMap, StatusCode};
use percent_encoding::percent_decode;
use prost::Message;

use super::reply::{self, Any, Failure, Outcome, Receipt, Status};
use super::retry::Retry;

/// Indexed by status code.
const CODES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

/// `google.rpc.RetryInfo`.
#[derive(Message)]
struct RetryInfo {
    #[prost(message, tag = "1")]
    retry_delay: Option<Delay>,
}

/// `google.protobuf.Duration`.
#[derive(Message)]
struct Delay {
    #[prost(int64, tag = "1")]
    seconds: i64,
    #[prost(int32, tag = "2")]
    nanos: i32,
}

/// The detail of a status that asks for a pause.
pub(crate) fn retry_info(pause: Duration) -> Any {
    let delay = Delay { seconds: pause.as_secs() as i64, nanos: pause.subsec_nanos() as i32 };
    let value = RetryInfo { retry_delay: Some(delay) }.encode_to_vec();
    Any { type_url: "type.googleapis.com/google.rpc.RetryInfo".into(), value }
}

pub(crate) fn frame(message: &[u8], compressed: bool) -> Vec<u8> {
    [&[u8::from(compressed)][..], &(message.len() as u32).to_be_bytes(), message].concat()
}

pub(super) fn outcome(
    status: StatusCode,
    headers: &HeaderMap,
    body: &[u8],
    trailers: Option<&HeaderMap>,
) -> Outcome {
    // A call that fails at once has its status in the headers, and no trailers.
    let metadata = trailers.unwrap_or(headers);
    let Some(code) = metadata.get("grpc-status") else {
        return Err(match status {
            StatusCode::OK => Failure::new("the reply has no gRPC status", "", Retry::Never),
            _ => Failure::http(status, headers, ""),
        });
    };
    let code = code.to_str().ok().and_then(|code| CODES.get(code.parse::<usize>().ok()?));
    match code.copied().unwrap_or("UNKNOWN") {
        "OK" => receipt(body),
        code => {
            let message = metadata.get("grpc-message").map(|text| text.as_bytes()).unwrap_or_default();
            let retry = Retry::for_grpc(code, requested_pause(metadata));
            Err(Failure::new(&format!("gRPC {code}"), &percent_decode(message).decode_utf8_lossy(), retry))
        }
    }
}

fn receipt(body: &[u8]) -> Outcome {
    match body {
        [] => Ok(Receipt::default()),
        // Some servers answer in the request's encoding, and gzip is the only one that is ever sent.
        [compressed, _, _, _, _, message @ ..] => {
            Receipt::from_protobuf(&reply::decompress(message, *compressed == 1)?)
        }
        _ => Err(Failure::not_otlp()),
    }
}

fn requested_pause(metadata: &HeaderMap) -> Option<Duration> {
    let encoded = metadata.get("grpc-status-details-bin")?.to_str().ok()?;
    // Binary metadata comes with or without padding.
    let status = Status::decode(&*STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')).ok()?).ok()?;
    let detail = status.details.iter().find(|detail| detail.type_url.ends_with("/google.rpc.RetryInfo"))?;
    let Delay { seconds, nanos } = RetryInfo::decode(&*detail.value).ok()?.retry_delay.unwrap_or_default();
    Some(
        Duration::from_secs(seconds.try_into().unwrap_or(0))
            + Duration::from_nanos(nanos.try_into().unwrap_or(0)),
    )
}
