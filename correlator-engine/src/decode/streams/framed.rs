//! A connection that has left lines and HTTP/1 for frames of its own.

use crate::{
    decode::{
        http::{http2, websocket},
        sink::Sink,
    },
    wire::Flow,
};

#[expect(clippy::large_enum_variant, reason = "it is always in a box, and HTTP/2 is the usual one")]
pub enum Framed {
    Http2(http2::Connection),
    WebSocket(Box<websocket::Connection>),
}

impl Framed {
    pub fn bytes(&mut self, bytes: &[u8], sink: &mut Sink) {
        match self {
            Self::Http2(connection) => connection.bytes(bytes, sink),
            Self::WebSocket(connection) => connection.bytes(bytes, sink),
        }
    }

    /// How many of the flow's next bytes are of no use.
    pub fn unwanted_ahead(&self, flow: Flow) -> u64 {
        match self {
            Self::Http2(_) => 0,
            Self::WebSocket(connection) => connection.unwanted_ahead(flow),
        }
    }

    pub fn gap(&mut self, length: u64, sink: &mut Sink) {
        match self {
            Self::Http2(connection) => connection.gap(length, sink),
            Self::WebSocket(connection) => connection.gap(length, sink),
        }
    }

    pub fn hang_up(&mut self, sink: &mut Sink) {
        match self {
            Self::Http2(connection) => connection.hang_up(sink),
            Self::WebSocket(connection) => connection.hang_up(sink),
        }
    }

    pub fn abandon(&mut self, sink: &mut Sink) {
        match self {
            Self::Http2(connection) => connection.abandon(sink),
            Self::WebSocket(connection) => connection.abandon(sink),
        }
    }
}
