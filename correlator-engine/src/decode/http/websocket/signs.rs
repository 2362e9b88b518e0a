//! How to know frames where no boundary is known: after a late attach, or after a gap.
//!
//! A header has too few fixed bits to be searched for. So only the start of a read or a write is tried.

use super::{
    deflate::Window,
    envelopes,
    header::{CONTINUATION, Header, MAX_SIZE, TEXT},
};
use crate::decode::{buffer::Budget, framing::json::Cursor};

/// How much of a payload is looked at.
const SAMPLE: usize = 256;
/// A shorter text proves too little.
const MIN_TEXT: usize = 16;

/// Whether the bytes are frames that hold text, and if so whether a client sent them.
pub fn sent_by_client(bytes: &[u8], budget: &Budget) -> Option<bool> {
    let (first, _) =
        Header::parse(bytes).filter(|(first, _)| first.opcode() != CONTINUATION && first.is_legal())?;
    if !chain(bytes).all(|(header, _)| header.is_legal() && header.is_masked() == first.is_masked()) {
        return None;
    }
    let (header, payload) = chain(bytes).find(|(header, _)| header.begins_message())?;
    holds_text(header, payload, budget).then_some(first.is_masked())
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

/// Whether they are whole frames that can be seen to hold no call, as a short heartbeat can.
pub fn hide_nothing(bytes: &[u8]) -> bool {
    let is_harmless = |(header, payload): (Header, &[u8])| {
        let mut payload = payload.to_vec();
        header.unmask(0, &mut payload);
        !envelopes::hides_call(&payload, false)
    };
    are_whole(bytes, |it| it.is_final() && it.opcode() != CONTINUATION && !it.is_compressed())
        && chain(bytes).all(is_harmless)
}

/// Whether they are a legal header and no more, or the start of one.
pub fn may_be_header(bytes: &[u8], is_from_client: bool) -> bool {
    let mut padded = [0; MAX_SIZE];
    let Some(start) = padded.get_mut(..bytes.len()) else { return false };
    start.copy_from_slice(bytes);
    Header::parse(&padded).is_some_and(|(header, rest)| {
        header.is_legal()
            && header.opcode() != CONTINUATION
            && (bytes.len() == 1 || header.is_masked() == is_from_client)
            && bytes.len() + rest.len() <= MAX_SIZE
    })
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

fn holds_text(header: Header, payload: &[u8], budget: &Budget) -> bool {
    let is_whole = header.is_final() && header.length == payload.len() as u64;
    let mut payload = payload[..payload.len().min(if is_whole { usize::MAX } else { 4 * SAMPLE })].to_vec();
    header.unmask(0, &mut payload);
    // What it repeats of earlier messages comes out as zeros.
    let is_inflated_text = |text: &[u8]| text.iter().all(|&byte| byte == 0 || is_text(byte));
    match (header.is_compressed(), is_whole) {
        (_, false) if payload.len() < SAMPLE => false,
        // Socket.IO, SockJS and STOMP put words of their own before the JSON, and some end it with a control byte.
        (false, _) if header.opcode() == TEXT => {
            payload.len() >= MIN_TEXT && is_utf8_text(&payload[..payload.len() - 1])
        }
        (false, true) => is_json(&payload) && Cursor::new(&payload).skip().is_some(),
        (false, false) => is_json(&payload),
        (true, true) => Window::unknown(budget)
            .inflate_exactly(&payload)
            .is_some_and(|text| text.len() >= MIN_TEXT && text[0].is_ascii() && is_inflated_text(&text)),
        (true, false) => Window::inflate_start(&payload)
            .is_some_and(|text| text.len() >= SAMPLE && is_inflated_text(&text)),
    }
}

pub fn begins_as_text(message: &[u8]) -> bool {
    message.starts_with(b"{\"") || is_utf8_text(&message[..message.len().min(SAMPLE)])
}

/// Its last character may be cut.
fn is_utf8_text(bytes: &[u8]) -> bool {
    bytes.iter().copied().all(is_text)
        && str::from_utf8(bytes).err().is_none_or(|it| it.error_len().is_none())
}

fn is_json(text: &[u8]) -> bool {
    matches!(text.trim_ascii_start(), [b'{', b'"' | b' ' | b'\n', ..] | [b'[', b'{', ..])
        && text.len() >= MIN_TEXT
        && text.iter().copied().all(is_text)
}

fn is_text(byte: u8) -> bool {
    byte >= b' ' || byte.is_ascii_whitespace()
}
