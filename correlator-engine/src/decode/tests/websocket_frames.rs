//! Writes WebSocket frames.

use std::io::Write;

use flate2::write::DeflateEncoder;

use super::samples::traceparent;

pub const TEXT: u8 = 0x01;
pub const BINARY: u8 = 0x02;
pub const FINAL: u8 = 0x80;
pub const COMPRESSED: u8 = 0x40;
pub const PING: u8 = 0x89;
pub const DEFLATE: &str = "Sec-WebSocket-Extensions: permessage-deflate";

/// Its `traceparent` has the parent span 99.
pub fn upgrade() -> Vec<u8> {
    let context = traceparent(99).replace("0af7", "9999");
    format!("GET /ws HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\ntraceparent: {context}\r\n\r\n")
        .into()
}

pub fn accept(header: &str) -> Vec<u8> {
    let header = if header.is_empty() { "Connection: Upgrade" } else { header };
    format!("HTTP/1.1 101 Switching Protocols\r\nUpgrade: WebSocket\r\n{header}\r\n\r\n").into()
}

/// One end's frames.
pub struct Sender {
    is_client: bool,
    deflater: Option<DeflateEncoder<Vec<u8>>>,
    takes_over_context: bool,
}

impl Sender {
    /// The client and the server, once the server has answered with this header.
    pub fn pair(header: &str) -> [Self; 2] {
        ["client", "server"].map(|end| Self {
            is_client: end == "client",
            deflater: header
                .starts_with(DEFLATE)
                .then(|| DeflateEncoder::new(Vec::new(), Default::default())),
            takes_over_context: !header.contains(&format!("{end}_no_context_takeover")),
        })
    }

    pub fn frame(&self, flags: u8, payload: impl AsRef<[u8]>) -> Vec<u8> {
        let (payload, masked) = (payload.as_ref(), if self.is_client { 0x80 } else { 0 });
        let mut frame = match payload.len() {
            length @ ..126 => vec![flags, masked | length as u8],
            length @ ..65536 => [&[flags, masked | 126][..], &(length as u16).to_be_bytes()].concat(),
            length => [&[flags, masked | 127][..], &(length as u64).to_be_bytes()].concat(),
        };
        let mask = if self.is_client { [0x37, 0xfa, 0x21, 0x3d] } else { [0; 4] };
        frame.extend(mask.iter().filter(|_| self.is_client));
        frame.extend(payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask));
        frame
    }

    pub fn text(&mut self, text: impl AsRef<[u8]>) -> Vec<u8> {
        let (flags, payload) = self.payload(text.as_ref());
        self.frame(FINAL | TEXT | flags, payload)
    }

    /// A binary message in three fragments and an empty one, with a ping among them.
    pub fn fragments(&mut self, text: impl AsRef<[u8]>) -> Vec<u8> {
        let (flags, payload) = self.payload(text.as_ref());
        let frames = [
            (BINARY | flags, &payload[..3]),
            (PING, b"hi"),
            (0, &payload[3..5]),
            (0, &payload[5..]),
            (FINAL, b""),
        ];
        frames.into_iter().flat_map(|(flags, payload)| self.frame(flags, payload)).collect()
    }

    fn payload(&mut self, text: &[u8]) -> (u8, Vec<u8>) {
        let Some(deflater) = &mut self.deflater else { return (0, text.into()) };
        deflater.write_all(text).and_then(|()| deflater.flush()).unwrap();
        let payload = std::mem::take(deflater.get_mut());
        if !self.takes_over_context {
            *deflater = DeflateEncoder::new(Vec::new(), Default::default());
        }
        (COMPRESSED, payload.strip_suffix(&[0, 0, 0xff, 0xff]).unwrap().into())
    }
}
