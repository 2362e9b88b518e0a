//! What a collector answered. None of it is trusted: sizes are capped and text is made printable.

use std::borrow::Cow;
use std::io::Read;

use flate2::read::GzDecoder;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use prost::Message;
use serde_json::Value;

use super::retry::Retry;
use super::signal::SignalKind;

pub(super) const LARGEST_REPLY: usize = 4 << 20;
const LONGEST_TEXT: usize = 200;

pub(crate) type Outcome = Result<Receipt, Failure>;

/// The status of a reply, in the protocol that it came by.
#[derive(Clone, Copy)]
pub(crate) enum Code {
    Http(u16),
    Grpc(u8),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    pub reason: String,
    pub retry: Retry,
}

impl Failure {
    /// `detail` is text from outside, and may be empty.
    pub fn new(what: &str, detail: &str, retry: Retry) -> Self {
        let detail = printable(detail);
        Self { reason: if detail.is_empty() { what.into() } else { format!("{what}: {detail}") }, retry }
    }

    pub fn too_large() -> Self {
        Self::new("the reply is larger than 4 MiB", "", Retry::Never)
    }

    /// The status said success, but a login page says that to anything. Were the records taken all the same,
    /// a retry would double them.
    pub fn not_otlp() -> Self {
        Self::new(
            "the reply is not OTLP; check that the endpoint is a collector, and its credentials",
            "",
            Retry::Never,
        )
    }

    pub fn http(status: StatusCode, headers: &HeaderMap, detail: &str) -> Self {
        let what = format!("HTTP {} {}", status.as_u16(), status.canonical_reason().unwrap_or_default());
        Self::new(what.trim_end(), detail, Retry::for_http(status, headers, Timestamp::now()))
    }
}

/// The collector took the request, though perhaps not all of it: the `partial_success` of either signal.
#[derive(PartialEq, Eq, Message)]
pub(crate) struct Receipt {
    #[prost(int64, tag = "1")]
    pub rejected: i64,
    #[prost(string, tag = "2")]
    pub remark: String,
}

#[derive(Message)]
pub(crate) struct ExportResponse {
    #[prost(message, tag = "1")]
    pub partial_success: Option<Receipt>,
}

impl Receipt {
    pub fn from_protobuf(body: &[u8]) -> Outcome {
        let response = ExportResponse::decode(body).map_err(|_| Failure::not_otlp())?;
        let Self { rejected, remark } = response.partial_success.unwrap_or_default();
        Ok(Self { rejected, remark: printable(&remark) })
    }

    /// By hand, because the generated types refuse a count written as a string, which is the usual form.
    fn from_json(body: &[u8]) -> Outcome {
        let response = serde_json::from_slice::<Value>(body).map_err(|_| Failure::not_otlp())?;
        // Some backends add members of their own, which OTLP allows.
        if !response.is_object() || !response["error"].is_null() {
            return Err(Failure::not_otlp());
        }
        let partial = &response["partialSuccess"];
        let count = |key: &str| partial[key].as_i64().or_else(|| partial[key].as_str()?.parse().ok());
        Ok(Self {
            rejected: SignalKind::ALL.map(SignalKind::rejected_key).into_iter().find_map(count).unwrap_or(0),
            remark: printable(partial["errorMessage"].as_str().unwrap_or_default()),
        })
    }
}

/// `google.rpc.Status`: the body of an HTTP error, and the details of a gRPC one.
#[derive(Message)]
pub(crate) struct Status {
    #[prost(int32, tag = "1")]
    pub code: i32,
    #[prost(string, tag = "2")]
    pub message: String,
    #[prost(message, repeated, tag = "3")]
    pub details: Vec<Any>,
}

#[derive(Message)]
pub(crate) struct Any {
    #[prost(string, tag = "1")]
    pub type_url: String,
    #[prost(bytes = "vec", tag = "2")]
    pub value: Vec<u8>,
}

pub(super) fn from_http(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Outcome {
    let body = decompress(body, headers.get(CONTENT_ENCODING).is_some_and(|coding| coding == "gzip"))?;
    let is_json = has_type(headers, "application/json");
    if status.is_success() {
        return match body.trim_ascii() {
            // Receivers that are built on a web framework answer so.
            b"" | b"OK" | b"ok" | b"{}" => Ok(Receipt::default()),
            _ if is_json => Receipt::from_json(&body),
            // Text can happen to be valid protobuf.
            _ if is_web_page(headers) => Err(Failure::not_otlp()),
            _ => Receipt::from_protobuf(&body),
        };
    }
    // Only a `Status` is quoted: the error page of a proxy may repeat the URL and the headers.
    let message = if is_json {
        serde_json::from_slice::<Value>(&body).ok().and_then(|it| Some(it["message"].as_str()?.to_owned()))
    } else {
        Status::decode(&*body).ok().map(|status| status.message)
    };
    Err(Failure::http(status, headers, &message.unwrap_or_default()))
}

pub(super) fn is_web_page(headers: &HeaderMap) -> bool {
    has_type(headers, "text/html")
}

fn has_type(headers: &HeaderMap, wanted: &str) -> bool {
    let start = headers.get(CONTENT_TYPE).and_then(|value| value.as_bytes().get(..wanted.len()));
    start.is_some_and(|start| start.eq_ignore_ascii_case(wanted.as_bytes()))
}

/// Damaged data is given back as it came, and then fails to decode like any other garbage.
pub(super) fn decompress(body: &[u8], is_gzip: bool) -> Result<Cow<'_, [u8]>, Failure> {
    let mut plain = Vec::new();
    if !is_gzip || GzDecoder::new(body).take(LARGEST_REPLY as u64 + 1).read_to_end(&mut plain).is_err() {
        return Ok(body.into());
    }
    if plain.len() > LARGEST_REPLY { Err(Failure::too_large()) } else { Ok(plain.into()) }
}

/// One short line of ASCII, which can neither drive a terminal nor reorder the text around it.
fn printable(text: &str) -> String {
    let mut characters = text.trim().chars().map(|character| match character {
        _ if character.is_ascii_graphic() => character,
        _ if character.is_whitespace() => ' ',
        _ => '?',
    });
    let mut line: String = characters.by_ref().take(LONGEST_TEXT).collect();
    if characters.next().is_some() {
        line.push_str("...");
    }
    line
}
