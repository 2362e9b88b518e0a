//! Writes HTTP/2 frames.

use compcol::hpack::{HeaderField, HpackEncoder};

use super::samples::traceparent;

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const PUSH_PROMISE: u8 = 5;
pub const CONTINUATION: u8 = 9;

pub const END_STREAM: u8 = 1;
pub const END_HEADERS: u8 = 4;
pub const PADDED: u8 = 8;
pub const PRIORITY: u8 = 0x20;

pub fn frame(kind: u8, flags: u8, stream: u32, payload: impl AsRef<[u8]>) -> Vec<u8> {
    let length = (payload.as_ref().len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload.as_ref()].concat()
}

pub fn settings() -> Vec<u8> {
    frame(4, 0, 0, [0, 3, 0, 0, 0, 100])
}

pub fn preface() -> Vec<u8> {
    [b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".into(), settings()].concat()
}

pub fn data(stream: u32, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    frame(DATA, 0, stream, bytes)
}

pub fn last_data(stream: u32, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    frame(DATA, END_STREAM, stream, bytes)
}

pub fn reset(stream: u32) -> Vec<u8> {
    frame(3, 0, stream, [0, 0, 0, 8])
}

/// The header table of one flow.
pub struct Sender(HpackEncoder);

impl Sender {
    pub fn new() -> Self {
        Self(HpackEncoder::new())
    }

    pub fn block(&mut self, fields: &[(&str, &str)]) -> Vec<u8> {
        let fields = fields.iter().map(|(name, value)| HeaderField::new(name.as_bytes(), value.as_bytes()));
        self.0.encode(&fields.collect::<Vec<_>>())
    }

    pub fn head(&mut self, stream: u32, fields: &[(&str, &str)]) -> Vec<u8> {
        frame(HEADERS, END_HEADERS, stream, self.block(fields))
    }

    pub fn trailers(&mut self, stream: u32, fields: &[(&str, &str)]) -> Vec<u8> {
        frame(HEADERS, END_HEADERS | END_STREAM, stream, self.block(fields))
    }

    /// A whole request, whose `traceparent` header has the stream's number as its parent span.
    pub fn request(&mut self, stream: u32, path: &str, kind: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
        let parent = traceparent(stream as u8);
        let fields = [(":method", "POST"), (":path", path), ("content-type", kind), ("traceparent", &parent)];
        [self.head(stream, &fields), last_data(stream, body)].concat()
    }

    pub fn post(&mut self, stream: u32, body: impl AsRef<[u8]>) -> Vec<u8> {
        self.request(stream, "/mcp", "application/json", body)
    }

    pub fn begin(&mut self, stream: u32, kind: &str) -> Vec<u8> {
        self.head(stream, &[(":status", "200"), ("content-type", kind)])
    }

    pub fn ok(&mut self, stream: u32, body: impl AsRef<[u8]>) -> Vec<u8> {
        [self.begin(stream, "application/json"), last_data(stream, body)].concat()
    }
}
