//! An OTLP request, over HTTP or gRPC, down to its one message.

use std::io::Read;

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::{HeaderMap, Method, StatusCode, header::CONTENT_ENCODING, request::Parts};
use prost::bytes::Bytes;

use super::{answer::Refusal, format::Format};
use crate::output::export::{Compression, Message, SignalKind};

/// As the OTLP specification recommends. It holds before decompression and after.
pub const MAX_REQUEST: usize = 64 << 20;

pub fn signal(head: &Parts) -> Result<SignalKind, Refusal> {
    let signal = SignalKind::of_path(head.uri.path().trim_end_matches('/'));
    let signal =
        signal.ok_or(Refusal::new(StatusCode::NOT_FOUND, "this is no path of traces, logs or metrics"))?;
    if head.method != Method::POST {
        return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "OTLP is sent by POST"));
    }
    Ok(signal)
}

/// `reserve` is told of each further piece of memory that decompression takes.
pub fn message(
    headers: &HeaderMap,
    format: Format,
    body: Bytes,
    reserve: impl FnMut(usize) -> Result<(), Refusal>,
) -> Result<Message, Refusal> {
    let (coding, body) = match (format, &*body) {
        (Format::Http(_), _) => (headers.get(CONTENT_ENCODING), body),
        (Format::Grpc, &[flag @ (0 | 1), a, b, c, d, ref rest @ ..])
            if u32::from_be_bytes([a, b, c, d]) as usize == rest.len() =>
        {
            (if flag == 1 { headers.get("grpc-encoding") } else { None }, body.slice(5..))
        }
        (Format::Grpc, _) => {
            return Err(Refusal::new(StatusCode::BAD_REQUEST, "the body is not one gRPC message"));
        }
    };
    let name = coding.map(|coding| coding.as_bytes().to_ascii_lowercase()).unwrap_or_default();
    let (bytes, compression) = match (coding, &*name) {
        (None, _) | (_, b"" | b"identity") => (body, Compression::None),
        (_, b"gzip") => (inflate(MultiGzDecoder::new(&*body), reserve)?, Compression::Undone),
        (_, b"deflate") => (inflate(ZlibDecoder::new(&*body), reserve)?, Compression::Undone),
        (Some(other), _) => (body, Compression::Unknown(other.clone())),
    };
    Ok(Message { bytes, encoding: format.encoding(), compression, headers: passed_on(headers) })
}

fn inflate(
    mut decoder: impl Read,
    mut reserve: impl FnMut(usize) -> Result<(), Refusal>,
) -> Result<Bytes, Refusal> {
    const STEP: u64 = 256 << 10;
    let mut plain = Vec::new();
    loop {
        match decoder.by_ref().take(STEP).read_to_end(&mut plain) {
            Ok(0) => return Ok(plain.into()),
            Ok(_) if plain.len() > MAX_REQUEST => return Err(too_large()),
            Ok(added) => reserve(added)?,
            Err(_) => return Err(Refusal::new(StatusCode::BAD_REQUEST, "the body cannot be decompressed")),
        }
    }
}

pub fn too_large() -> Refusal {
    Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "the request is larger than 64 MiB; send smaller batches")
}

/// The sender's credentials and tenant go on to the backend; what describes this hop does not.
fn passed_on(headers: &HeaderMap) -> HeaderMap {
    const OF_THIS_HOP: [&str; 12] = [
        "accept",
        "accept-encoding",
        "connection",
        "expect",
        "host",
        "http2-settings",
        "keep-alive",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
        "user-agent",
    ];
    let is_kept = |name: &str| {
        !OF_THIS_HOP.contains(&name)
            && !["content-", "grpc-", "proxy-"].iter().any(|prefix| name.starts_with(prefix))
    };
    headers
        .iter()
        .filter(|(name, _)| is_kept(name.as_str()))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}
