//! Finds the boundaries in one flow: lines, until an HTTP/1 start line gives it heads and bodies.

use super::{
    frames::Frames,
    http1::{self, BodyLength, METHODS, TAIL, read_head},
};
use crate::{
    decode::buffer::{Budget, Buffer},
    wire::{BodyEnd, GapReason},
};

const MAX_HEAD: usize = 256 << 10;
/// A longer head is collected line by line, like one that comes in pieces.
const USUAL_HEAD: usize = 4 << 10;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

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
    pub foreign: u32,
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
                if self.can_be_http
                    && self.is_between_messages()
                    && let Some(length) = self.whole_head(input, frames)
                {
                    return &input[length..];
                }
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
                self.buffered_head(frames);
            }
            State::Head => {}
            _ => self.chunk_line(frames),
        }
    }

    fn buffered_loose_line(&mut self, added: usize, is_complete: bool, frames: &mut impl Frames) {
        if self.state == State::Tail {
            self.count_foreign(added);
        } else if !is_complete && !could_start_message(&self.buffer) && !self.could_start_request() {
            self.count_foreign(self.buffer.len());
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
            self.count_foreign(self.buffer.len());
            self.start_line(&self.buffer, frames)
        };
        self.buffer.keep_last(start.map_or(0, |start| self.buffer.len() - start));
        self.state = if start.is_some() { State::Head } else { State::Line };
    }

    fn count_foreign(&mut self, bytes: usize) {
        self.foreign = self.foreign.saturating_add(bytes as u32);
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
        self.count_foreign(line.len());
        self.start_line(line, frames)
    }

    /// Returns where an HTTP start line begins in the line, if one does.
    fn start_line(&self, line: &[u8], frames: &mut impl Frames) -> Option<usize> {
        if !self.can_be_http {
            return None;
        }
        let line = line.trim_ascii_end();
        if line == b"PRI * HTTP/2.0" {
            frames.http2();
            return None;
        }
        http1::find_start_line(line)
    }

    fn buffered_head(&mut self, frames: &mut impl Frames) {
        match read_head(&self.buffer, frames) {
            Ok((_, body)) => {
                self.buffer.clear();
                self.begin_body(body, frames);
            }
            Err(reason) => self.fail(reason, self.buffer.len(), frames),
        }
    }

    /// Reads a head where it lies, if all of it is there and nothing is odd about it. Returns its length.
    fn whole_head(&mut self, input: &[u8], frames: &mut impl Frames) -> Option<usize> {
        if !http1::begins_with_start_line(input) {
            return None;
        }
        // What follows a brace may be a message, which the parser would pass over as a bad header.
        let input = &input[..input.len().min(USUAL_HEAD)];
        let input = &input[..memchr::memchr(b'{', input).unwrap_or(input.len())];
        let (length, body) = read_head(input, frames).ok()?;
        self.has_seen_line_end = true;
        self.begin_body(body, frames);
        Some(length)
    }

    fn begin_body(&mut self, body: BodyLength, frames: &mut impl Frames) {
        self.foreign = 0;
        self.state = match body {
            BodyLength::Exactly(length) => State::Length(length),
            BodyLength::Chunked => State::ChunkSize,
            BodyLength::UntilClose => State::UntilClose,
        };
        if self.state == State::Length(0) {
            self.pass_body(0, frames);
        }
    }

    fn chunk_line(&mut self, frames: &mut impl Frames) {
        let line = self.buffer.trim_ascii();
        self.state = match (self.state, line.is_empty()) {
            (State::ChunkEnd, true) => State::ChunkSize,
            (State::Trailers, false) => State::Trailers,
            (State::Trailers, true) => {
                frames.end(BodyEnd::Whole);
                State::Line
            }
            (State::ChunkSize, _) if let Some(size) = http1::chunk_size(line) => {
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

/// Strips what may stand around a message.
pub fn trim(text: &[u8]) -> &[u8] {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text).trim_ascii()
}

/// Looks only at the start, so a long line costs nothing more for each of its pieces.
fn could_start_message(line: &[u8]) -> bool {
    if line.starts_with(b"{") {
        return true;
    }
    let start = trim(&line[..line.len().min(64)]);
    [b"{", b"[", &b"data:"[..], BYTE_ORDER_MARK].iter().any(|prefix| agree(start, prefix))
}

/// Whether one is a prefix of the other.
fn agree(one: &[u8], other: &[u8]) -> bool {
    one.iter().zip(other).all(|(a, b)| a == b)
}
