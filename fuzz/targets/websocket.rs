#![no_main]

use correlator_fuzz::{Step, parts, play, step};

const UPGRADE: &[u8] = b"GET / HTTP/1.1\r\nUpgrade: websocket\r\n\r\n";
const ACCEPTED: &[u8] =
    b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nSec-WebSocket-Extensions: ";
const MASK: [u8; 4] = [1, 2, 3, 4];

fn frame(flags: u8, is_masked: bool, payload: &[u8]) -> Vec<u8> {
    let header =
        [&[flags, u8::from(is_masked) << 7 | 127][..], &(payload.len() as u64).to_be_bytes()].concat();
    let masked = payload.iter().zip(MASK.iter().cycle()).map(|(byte, mask)| byte ^ mask);
    if is_masked {
        header.into_iter().chain(MASK).chain(masked).collect()
    } else {
        [&header, payload].concat()
    }
}

/// A stored block, and the first byte of a flush.
fn deflated(text: &[u8]) -> Vec<u8> {
    let length = text.len() as u16;
    [&[0][..], &length.to_le_bytes(), &(!length).to_le_bytes(), text, &[0]].concat()
}

// What comes before the first part names the extensions. If that is `late`, the upgrade is not seen. A part that begins
// with `+` is sent as a text, with `*` as a compressed one, and with `=` under the flags that follow. Any other is sent
// as it is.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (extensions, input) = input.split_at(input.iter().position(|&byte| byte == b'~').unwrap_or(0));
    let framed = parts(input).map(|(marker, bytes)| {
        let is_masked = !b"<{".contains(&marker);
        match bytes {
            [b'+', text @ ..] => (marker, frame(0x81, is_masked, text)),
            [b'*', text @ ..] => (marker, frame(0xc1, is_masked, &deflated(text))),
            [b'=', flags, payload @ ..] => (marker, frame(*flags, is_masked, payload)),
            _ => (marker, bytes.to_vec()),
        }
    });
    let framed: Vec<_> = framed.collect();
    let accepted = [ACCEPTED, extensions, b"\r\n\r\n"].concat();
    let opening = [Step::Write(UPGRADE), Step::Read(&accepted)].into_iter().filter(|_| extensions != b"late");
    play(true, opening.chain(framed.iter().map(|(marker, bytes)| step(*marker, bytes))));
});
