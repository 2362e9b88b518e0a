//! Turns a fuzzer's input into traffic, in a form that keeps seeds readable.

pub use correlator_engine::fuzz::{Step, play};

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

/// Each part is a marker and the bytes that follow it.
pub fn parts(input: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    input.split(|&byte| byte == b'~').filter_map(<[u8]>::split_first).map(|(&marker, bytes)| (marker, bytes))
}

pub fn step(marker: u8, bytes: &[u8]) -> Step<'_> {
    match marker {
        b'<' => Step::Read(bytes),
        b'{' => Step::LoseRead(bytes),
        b'}' => Step::LoseWritten(bytes),
        _ => Step::Write(bytes),
    }
}

pub fn frame(kind: u8, flags: u8, stream: u8, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags, 0, 0, 0, stream], payload].concat()
}
