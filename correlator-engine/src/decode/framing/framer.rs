//! Finds the boundaries in one flow: lines, until an HTTP/1 start line gives it heads and bodies.

use super::headers::{header, mentions};
use crate::{
    decode::buffer::{Budget, Buffer},
    wire::{BodyEnd, GapReason},
};

const MAX_HEAD: usize = 256 << 10;
const MAX_HEADERS: usize = 256;
/// What is kept of a line that is no message: enough for an HTTP start line at its end.
const TAIL: usize = 16 << 10;
const METHODS: [&str; 8] = ["POST", "GET", "DELETE", "PUT", "PATCH", "HEAD", "OPTIONS", "CONNECT"];
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub trait Frames {
    /// A line outside HTTP. Returns whether it was a message.
    fn line(&mut self, line: &[u8]) -> bool;
    fn request(&mut self, head: &httparse::Request);
    /// Returns false if no body can follow, whatever the head says.
    fn response(&mut self, head: &httparse::Response) -> bool;
    fn body(&mut self, bytes: &[u8]);
    /// Part of the body is missing, and the rest will follow.
    fn body_gap(&mut self);
    fn end(&mut self, ending: BodyEnd);
    fn lost(&mut self, reason: GapReason, bytes: u64);
    fn http2(&mut self);
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Line,
    /// Inside a line that can no longer be a message.
    Tail,
    Head,
    Length(u64),
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailers,
    UntilClose,
}

pub struct Framer {
    state: State,
    buffer: Buffer,
    can_be_http: bool,
    /// Bytes since the last message or head that were neither.
    pub foreign: u64,
    pub has_seen_line_end: bool,
}

impl Framer {
    pub fn new(budget: &Budget, can_be_http: bool) -> Self {
        Self {
            state: State::Line,
            buffer: Buffer::new(budget),
            can_be_http,
            foreign: 0,
            has_seen_line_end: false,
        }
    }

    pub fn is_between_messages(&self) -> bool {
        self.state == State::Line && self.buffer.is_empty()
    }

    /// How many bytes of body are known to come next.
    pub fn body_ahead(&self) -> u64 {
        if let State::Length(left) | State::Chunk(left) = self.state { left } else { 0 }
    }

    /// Takes bytes up to the next boundary, and returns the rest.
    pub fn advance<'a>(&mut self, input: &'a [u8], frames: &mut impl Frames) -> &'a [u8] {
        match self.state {
            State::Length(left) | State::Chunk(left) => {
                let (body, rest) = input.split_at(left.min(input.len() as u64) as usize);
                frames.body(body);
                self.pass_body(body.len() as u64, frames);
                rest
            }
            State::UntilClose => {
                frames.body(input);
                &[]
            }
            _ => {
                let end = memchr::memchr(b'\n', input);
                let (piece, rest) = input.split_at(end.map_or(input.len(), |end| end + 1));
                self.take_line(piece, end.is_some(), frames);
                // The first line may be the rest of a message that began before the attach.
                if end.is_some() && !std::mem::replace(&mut self.has_seen_line_end, true) {
                    self.foreign = 0;
                }
                rest
            }
        }
    }

    pub fn gap(&mut self, length: u64, frames: &mut impl Frames) {
        match self.state {
            State::Length(left) | State::Chunk(left) if length <= left => {
                frames.body_gap();
                self.pass_body(length, frames);
            }
            State::UntilClose => frames.body_gap(),
            _ => self.lose_place(BodyEnd::Lost, frames),
        }
    }

    pub fn close(&mut self, frames: &mut impl Frames) {
        match self.state {
            State::UntilClose => frames.end(BodyEnd::Whole),
            State::Line if !self.buffer.is_empty() => self.take_line(b"", true, frames),
            _ => self.lose_place(BodyEnd::Cut, frames),
        }
        self.state = State::Line;
    }

    pub fn ends_by_close(&self) -> bool {
        self.state == State::UntilClose
    }

    fn lose_place(&mut self, ending: BodyEnd, frames: &mut impl Frames) {
        if !matches!(self.state, State::Line | State::Tail | State::Head) {
            frames.end(ending);
        }
        self.buffer.clear();
        self.state = State::Line;
    }

    fn fail(&mut self, reason: GapReason, bytes: usize, frames: &mut impl Frames) {
        frames.lost(reason, bytes as u64);
        self.lose_place(BodyEnd::Lost, frames);
    }

    fn pass_body(&mut self, length: u64, frames: &mut impl Frames) {
        self.state = match self.state {
            State::Length(left) if left > length => State::Length(left - length),
            State::Chunk(left) if left > length => State::Chunk(left - length),
            State::Chunk(_) => State::ChunkEnd,
            _ => {
                frames.end(BodyEnd::Whole);
                State::Line
            }
        };
    }

    fn take_line(&mut self, piece: &[u8], is_complete: bool, frames: &mut impl Frames) {
        // No header starts so: what looked like a start line was something printed among messages.
        if self.state == State::Head && self.buffer.ends_with(b"\n") && piece.starts_with(b"{") {
            self.fail(GapReason::Malformed, self.buffer.len(), frames);
        }
        if is_complete && self.is_between_messages() {
            if let Some(start) = self.loose_line(piece, frames) {
                self.state = State::Head;
                self.take_line(&piece[start..], true, frames);
            }
            return;
        }
        if let Err(reason) = self.buffer.push(piece) {
            self.fail(reason, self.buffer.len() + piece.len(), frames);
            self.state = if is_complete { State::Line } else { State::Tail };
            return;
        }
        match self.state {
            State::Line | State::Tail => self.buffered_loose_line(piece.len(), is_complete, frames),
            _ if self.buffer.len() > MAX_HEAD => {
                self.fail(GapReason::MessageTooLarge, self.buffer.len(), frames);
            }
            _ if !is_complete => {}
            State::Head if self.buffer.ends_with(b"\n\r\n") || self.buffer.ends_with(b"\n\n") => {
                self.head(frames);
            }
            State::Head => {}
            _ => self.chunk_line(frames),
        }
    }

    fn buffered_loose_line(&mut self, added: usize, is_complete: bool, frames: &mut impl Frames) {
        if self.state == State::Tail {
            self.foreign += added as u64;
        } else if !is_complete && !could_start_message(&self.buffer) && !self.could_start_request() {
            self.foreign += self.buffer.len() as u64;
            self.state = State::Tail;
        }
        if !is_complete {
            if self.state == State::Tail && self.buffer.len() > 2 * TAIL {
                self.buffer.keep_last(TAIL);
            }
            return;
        }
        let start = if self.state == State::Tail {
            self.start_line(&self.buffer, frames)
        } else if frames.line(trim(&self.buffer)) {
            self.foreign = 0;
            None
        } else {
            self.foreign += self.buffer.len() as u64;
            self.start_line(&self.buffer, frames)
        };
        self.buffer.keep_last(start.map_or(0, |start| self.buffer.len() - start));
        self.state = if start.is_some() { State::Head } else { State::Line };
    }

    /// A URL may be longer than the tail that is kept of other lines.
    fn could_start_request(&self) -> bool {
        self.can_be_http && METHODS.iter().any(|method| agree(&self.buffer, method.as_bytes()))
    }

    /// Returns where an HTTP start line begins in it, if one does.
    fn loose_line(&mut self, line: &[u8], frames: &mut impl Frames) -> Option<usize> {
        if could_start_message(line) && frames.line(trim(line)) {
            self.foreign = 0;
            return None;
        }
        self.foreign += line.len() as u64;
        self.start_line(line, frames)
    }

    /// After a gap or a late attach, a start line can follow the end of a body on the same line.
    fn start_line(&self, line: &[u8], frames: &mut impl Frames) -> Option<usize> {
        if !self.can_be_http {
            return None;
        }
        let line = line.trim_ascii_end();
        if line == b"PRI * HTTP/2.0" {
            frames.http2();
            return None;
        }
        // Where a line begins with a status, its reason may be any text.
        if let Some([b'0' | b'1', b' ', b'1'..=b'5', ..]) = line.strip_prefix(b"HTTP/1.") {
            return Some(0);
        }
        let floor = line.len().saturating_sub(TAIL);
        let version = floor + memchr::memmem::rfind(&line[floor..], b"HTTP/1.")?;
        match &line[version + 7..] {
            [b'0' | b'1', b' ', b'1'..=b'5', b'0'..=b'9', b'0'..=b'9', reason @ ..] => reason
                .iter()
                .all(|byte| byte.is_ascii_alphanumeric() || b" -'".contains(byte))
                .then_some(version),
            [b'0' | b'1'] => {
                let before_version = line[..version].strip_suffix(b" ")?;
                let before_target = &before_version[..memchr::memrchr(b' ', before_version)?];
                let method = METHODS.into_iter().find(|method| before_target.ends_with(method.as_bytes()));
                let is_extension =
                    !before_target.is_empty() && before_target.iter().all(u8::is_ascii_uppercase);
                method.map(|method| before_target.len() - method.len()).or(is_extension.then_some(0))
            }
            _ => None,
        }
    }

    fn head(&mut self, frames: &mut impl Frames) {
        let mut headers = [const { std::mem::MaybeUninit::uninit() }; MAX_HEADERS];
        let mut lenient = httparse::ParserConfig::default();
        lenient.ignore_invalid_headers_in_requests(true).ignore_invalid_headers_in_responses(true);
        let next = if self.buffer.starts_with(b"HTTP/") {
            let mut head = httparse::Response::new(&mut []);
            let parsed = lenient.parse_response_with_uninit_headers(&mut head, &self.buffer, &mut headers);
            parsed
                .map_err(refusal)
                .and_then(|_| body_of(head.headers, State::UntilClose).ok_or(GapReason::Malformed))
                .map(|body| if frames.response(&head) { body } else { State::Length(0) })
        } else {
            let mut head = httparse::Request::new(&mut []);
            let parsed = lenient.parse_request_with_uninit_headers(&mut head, &self.buffer, &mut headers);
            parsed
                .map_err(refusal)
                .and_then(|_| body_of(head.headers, State::Length(0)).ok_or(GapReason::Malformed))
                .inspect(|_| frames.request(&head))
        };
        let next = match next {
            Ok(next) => next,
            Err(reason) => return self.fail(reason, self.buffer.len(), frames),
        };
        self.buffer.clear();
        (self.state, self.foreign) = (next, 0);
        if next == State::Length(0) {
            self.pass_body(0, frames);
        }
    }

    fn chunk_line(&mut self, frames: &mut impl Frames) {
        let line = self.buffer.trim_ascii();
        let size = || {
            let digits = line.split(|&byte| byte == b';').next()?.trim_ascii();
            u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
        };
        self.state = match (self.state, line.is_empty()) {
            (State::ChunkEnd, true) => State::ChunkSize,
            (State::Trailers, false) => State::Trailers,
            (State::Trailers, true) => {
                frames.end(BodyEnd::Whole);
                State::Line
            }
            (State::ChunkSize, _) if let Some(size) = size() => {
                if size == 0 {
                    State::Trailers
                } else {
                    State::Chunk(size)
                }
            }
            _ => return self.fail(GapReason::Malformed, self.buffer.len(), frames),
        };
        self.buffer.clear();
    }
}

fn refusal(error: httparse::Error) -> GapReason {
    if error == httparse::Error::TooManyHeaders { GapReason::MessageTooLarge } else { GapReason::Malformed }
}

fn body_of(headers: &[httparse::Header], unstated: State) -> Option<State> {
    if mentions(header(headers, "transfer-encoding"), "chunked") {
        return Some(State::ChunkSize);
    }
    let Some(length) = header(headers, "content-length") else { return Some(unstated) };
    Some(State::Length(str::from_utf8(length).ok()?.parse().ok()?))
}

/// Strips what may stand around a message.
pub fn trim(text: &[u8]) -> &[u8] {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text).trim_ascii()
}

/// Looks only at the start, so a long line costs nothing more for each of its pieces.
fn could_start_message(line: &[u8]) -> bool {
    let start = trim(&line[..line.len().min(64)]);
    [b"{", b"[", &b"data:"[..], BYTE_ORDER_MARK].iter().any(|prefix| agree(start, prefix))
}

/// Whether one is a prefix of the other.
fn agree(one: &[u8], other: &[u8]) -> bool {
    one.iter().zip(other).all(|(a, b)| a == b)
}
