//! The start line and the head of an HTTP/1 message.

use httparse::Status;

use super::{
    frames::Frames,
    headers::{header, mentions},
};
use crate::wire::GapReason;

const MAX_HEADERS: usize = 256;
/// How far from the end of a line a start line is looked for.
pub const TAIL: usize = 16 << 10;
pub const METHODS: [&str; 8] = ["POST", "GET", "DELETE", "PUT", "PATCH", "HEAD", "OPTIONS", "CONNECT"];

/// How the end of a body will be known.
pub enum BodyLength {
    Exactly(u64),
    Chunked,
    UntilClose,
}

pub fn begins_with_start_line(bytes: &[u8]) -> bool {
    let begins_with =
        |method: &&str| bytes.strip_prefix(method.as_bytes()).is_some_and(|rest| rest.starts_with(b" "));
    is_status_line(bytes) || METHODS.iter().any(begins_with)
}

fn is_status_line(line: &[u8]) -> bool {
    matches!(line.strip_prefix(b"HTTP/1."), Some([b'0' | b'1', b' ', b'1'..=b'5', ..]))
}

/// After a gap or a late attach, a start line can follow the end of a body on the same line.
pub fn find_start_line(line: &[u8]) -> Option<usize> {
    // Where a line begins with a status, its reason may be any text.
    if is_status_line(line) {
        return Some(0);
    }
    let floor = line.len().saturating_sub(TAIL);
    let version = floor + memchr::memmem::rfind(&line[floor..], b"HTTP/1.")?;
    match &line[version + 7..] {
        [b'0' | b'1', b' ', b'1'..=b'5', b'0'..=b'9', b'0'..=b'9', reason @ ..] => {
            reason.iter().all(|byte| byte.is_ascii_alphanumeric() || b" -'".contains(byte)).then_some(version)
        }
        [b'0' | b'1'] => {
            let before_version = line[..version].strip_suffix(b" ")?;
            let before_target = &before_version[..memchr::memrchr(b' ', before_version)?];
            let method = METHODS.into_iter().find(|method| before_target.ends_with(method.as_bytes()));
            let is_extension = !before_target.is_empty() && before_target.iter().all(u8::is_ascii_uppercase);
            method.map(|method| before_target.len() - method.len()).or(is_extension.then_some(0))
        }
        _ => None,
    }
}

/// Gives `frames` the head that `bytes` begins with, and returns its length. On failure it has given nothing.
pub fn read_head(bytes: &[u8], frames: &mut impl Frames) -> Result<(usize, BodyLength), GapReason> {
    let mut headers = [const { std::mem::MaybeUninit::uninit() }; MAX_HEADERS];
    let mut lenient = httparse::ParserConfig::default();
    lenient.ignore_invalid_headers_in_requests(true).ignore_invalid_headers_in_responses(true);
    if bytes.starts_with(b"HTTP/") {
        let mut head = httparse::Response::new(&mut []);
        let length = complete(lenient.parse_response_with_uninit_headers(&mut head, bytes, &mut headers))?;
        let body = body_length(head.headers, BodyLength::UntilClose).ok_or(GapReason::Malformed)?;
        Ok((length, if frames.response(&head) { body } else { BodyLength::Exactly(0) }))
    } else {
        let mut head = httparse::Request::new(&mut []);
        let length = complete(lenient.parse_request_with_uninit_headers(&mut head, bytes, &mut headers))?;
        let body = body_length(head.headers, BodyLength::Exactly(0)).ok_or(GapReason::Malformed)?;
        frames.request(&head);
        Ok((length, body))
    }
}

fn complete(parsed: httparse::Result<usize>) -> Result<usize, GapReason> {
    match parsed {
        Ok(Status::Complete(length)) => Ok(length),
        Err(httparse::Error::TooManyHeaders) => Err(GapReason::MessageTooLarge),
        Ok(Status::Partial) | Err(_) => Err(GapReason::Malformed),
    }
}

fn body_length(headers: &[httparse::Header], unstated: BodyLength) -> Option<BodyLength> {
    if mentions(header(headers, "transfer-encoding"), "chunked") {
        return Some(BodyLength::Chunked);
    }
    let Some(length) = header(headers, "content-length") else { return Some(unstated) };
    Some(BodyLength::Exactly(str::from_utf8(length).ok()?.parse().ok()?))
}

/// Of the line before a chunk.
pub fn chunk_size(line: &[u8]) -> Option<u64> {
    let digits = line.split(|&byte| byte == b';').next()?.trim_ascii();
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}
