//! The nine bytes that begin a frame, and how to know them where no boundary is known.

pub const SIZE: usize = 9;

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
const PRIORITY: u8 = 2;
pub const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
pub const PUSH_PROMISE: u8 = 5;
const PING: u8 = 6;
const GOAWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;
pub const CONTINUATION: u8 = 9;

const END_STREAM: u8 = 1;
const ACK: u8 = 1;
const END_HEADERS: u8 = 4;
const PADDED: u8 = 8;
const HAS_PRIORITY: u8 = 0x20;

/// How far a stream's number may be above the highest seen, for a frame to be believed.
const MAX_LEAP: u32 = 1 << 24;
const MAX_UNCONFIRMED_LEAP: u32 = 64;
const DEFAULT_MAX_LENGTH: usize = 1 << 14;
/// How many of the following frames must be plausible too, if they are in hand.
const CONFIRMATIONS: usize = 3;

#[derive(Clone, Copy, Default)]
pub struct Header {
    pub length: usize,
    pub kind: u8,
    flags: u8,
    pub stream: u32,
}

impl Header {
    pub fn parse(&[a, b, c, kind, flags, stream @ ..]: &[u8; SIZE]) -> Self {
        let length = u32::from_be_bytes([0, a, b, c]) as usize;
        Self { length, kind, flags, stream: u32::from_be_bytes(stream) & (u32::MAX >> 1) }
    }

    pub fn ends_stream(self) -> bool {
        self.flags & END_STREAM != 0
    }

    pub fn ends_block(self) -> bool {
        self.flags & END_HEADERS != 0
    }

    pub fn holds_block(self) -> bool {
        matches!(self.kind, HEADERS | PUSH_PROMISE | CONTINUATION)
    }

    pub fn is_padded(self) -> bool {
        matches!(self.kind, DATA | HEADERS | PUSH_PROMISE) && self.flags & PADDED != 0
    }

    /// How many bytes of the payload come before its content.
    pub fn prefix(self) -> usize {
        let fields = match self.kind {
            HEADERS if self.flags & HAS_PRIORITY != 0 => 5,
            PUSH_PROMISE => 4,
            _ => 0,
        };
        fields + usize::from(self.is_padded())
    }

    /// Whether a receiver would accept it. Unknown kinds and flags are legal.
    pub fn is_legal(self) -> bool {
        let (length, has_stream) = (self.length, self.stream != 0);
        match self.kind {
            DATA | HEADERS | PUSH_PROMISE | CONTINUATION => has_stream && length >= self.prefix(),
            PRIORITY => has_stream && length == 5,
            RST_STREAM => has_stream && length == 4,
            SETTINGS => !has_stream && length % 6 == 0,
            PING => !has_stream && length == 8,
            GOAWAY => !has_stream && length >= 8,
            WINDOW_UPDATE => length == 4,
            _ => true,
        }
    }

    /// Whether it is what senders really write. Text never is, since it has no zero bytes.
    fn is_plausible(self, highest_stream: u32) -> bool {
        let (flags, max_length) = match self.kind {
            DATA => (END_STREAM | PADDED, if self.length > 0 || self.ends_stream() { usize::MAX } else { 0 }),
            HEADERS => (END_STREAM | END_HEADERS | PADDED | HAS_PRIORITY, 1 << 20),
            CONTINUATION => (END_HEADERS, 1 << 20),
            SETTINGS | PING => (ACK, 256),
            PRIORITY | RST_STREAM | GOAWAY | WINDOW_UPDATE => (0, 4096),
            _ => return false,
        };
        self.is_legal()
            && self.flags & !flags == 0
            && self.length < max_length
            && (self.stream == 0 || (self.stream % 2 == 1 && self.stream <= highest_stream + MAX_LEAP))
    }

    /// Whether to resume decoding here, given the bytes that follow the header.
    pub fn is_boundary(self, after: &[u8], highest_stream: u32) -> bool {
        let following = after.get(self.length..);
        if !self.is_plausible(highest_stream) {
            false
        } else if let Some(following) = following.filter(|bytes| bytes.is_empty() || bytes.len() >= SIZE) {
            chain(following).take(CONFIRMATIONS).all(|header| header.is_plausible(highest_stream))
        } else {
            // A header read a byte late can be plausible too, and would swallow the frames that follow.
            self.length <= DEFAULT_MAX_LENGTH
                && self.stream <= highest_stream + MAX_UNCONFIRMED_LEAP
                && (self.ends_block() || !self.holds_block())
        }
    }
}

/// Whether the bytes are a whole number of frames, and carry part of a request or response.
pub fn is_traffic(bytes: &[u8]) -> bool {
    chain(bytes).all(|header| header.is_plausible(0))
        && chain(bytes).map(|header| SIZE + header.length).sum::<usize>() == bytes.len()
        && chain(bytes).any(|header| matches!(header.kind, DATA | HEADERS) && header.length > 0)
}

fn chain(mut bytes: &[u8]) -> impl Iterator<Item = Header> {
    std::iter::from_fn(move || {
        let header = Header::parse(bytes.first_chunk()?);
        bytes = bytes.get(SIZE + header.length..).unwrap_or_default();
        Some(header)
    })
}
