//! How to know frames where no boundary is known: after a late attach, or after a gap.
//!
//! A header has too few fixed bits to be searched for. So only the start of a read or a write is tried.

use super::{
    deflate::Window,
    header::{CONTINUATION, Header},
};
use crate::decode::{buffer::Budget, framing::json::Cursor};

/// How much of a payload is looked at.
const SAMPLE: usize = 256;
/// A shorter text proves too little.
const MIN_TEXT: usize = 16;

/// Whether the bytes are frames that hold JSON, and if so whether a client sent them.
pub fn sent_by_client(bytes: &[u8], budget: &Budget) -> Option<bool> {
    let (first, _) =
        Header::parse(bytes).filter(|(first, _)| first.opcode() != CONTINUATION && first.is_legal())?;
    if !chain(bytes).all(|(header, _)| header.is_legal() && header.is_masked() == first.is_masked()) {
        return None;
    }
    let (header, payload) = chain(bytes).find(|(header, _)| header.begins_message())?;
    holds_json(header, payload, budget).then_some(first.is_masked())
}

/// Whether to resume reading here, on a flow that is known to carry frames.
pub fn is_boundary(bytes: &[u8], is_from_client: bool, budget: &Budget) -> bool {
    are_whole(bytes, |header| header.is_masked() == is_from_client)
        || sent_by_client(bytes, budget) == Some(is_from_client)
}

/// Whether they are only pings and the like, which prove nothing and hide nothing.
pub fn are_control_frames(bytes: &[u8]) -> bool {
    are_whole(bytes, Header::is_control)
}

fn are_whole(mut bytes: &[u8], fits: impl Fn(Header) -> bool) -> bool {
    while let Some((header, rest)) = Header::parse(bytes).filter(|&(it, _)| it.is_legal() && fits(it)) {
        match rest.get(header.length as usize..) {
            Some([]) => return true,
            Some(following) => bytes = following,
            None => break,
        }
    }
    false
}

/// Each frame with as much of its payload as is there.
fn chain(mut bytes: &[u8]) -> impl Iterator<Item = (Header, &[u8])> {
    std::iter::from_fn(move || {
        let (header, rest) = Header::parse(bytes)?;
        let payload;
        (payload, bytes) = rest.split_at(header.length.min(rest.len() as u64) as usize);
        Some((header, payload))
    })
}

fn holds_json(header: Header, payload: &[u8], budget: &Budget) -> bool {
    let is_whole = header.is_final() && header.length == payload.len() as u64;
    let mut payload = payload[..payload.len().min(if is_whole { usize::MAX } else { SAMPLE })].to_vec();
    header.unmask(0, &mut payload);
    match (header.is_compressed(), is_whole) {
        (false, true) => is_json(&payload) && Cursor::new(&payload).skip().is_some(),
        (false, false) => is_json(&payload) && payload.len() == SAMPLE,
        // What it repeats of earlier messages comes out as zeros.
        (true, true) => Window::unknown(budget).inflate_exactly(&payload).is_some_and(|text| {
            text.len() >= MIN_TEXT
                && matches!(text[0], 0 | b'{' | b'[')
                && text.iter().all(|&byte| byte == 0 || is_text(byte))
        }),
        (true, false) => false,
    }
}

fn is_json(text: &[u8]) -> bool {
    matches!(text.trim_ascii_start(), [b'{', b'"' | b' ' | b'\n', ..] | [b'[', b'{', ..])
        && text.len() >= MIN_TEXT
        && text.iter().copied().all(is_text)
}

fn is_text(byte: u8) -> bool {
    byte >= b' ' || byte.is_ascii_whitespace()
}
