#![no_main]

use correlator_fuzz::{Step, parts, play};

const KINDS: [&str; 3] = ["application/json", "text/event-stream", "application/vnd.amazon.eventstream"];
const CODINGS: [&str; 4] = ["identity", "gzip", "br", "zstd"];

// A part that begins with `>` is the body of a request, whose reply has the parts that begin with `<`. The first byte
// picks that reply's type and coding. One end serves each request, and the other takes it for a prompt or a call.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, input)) = input.split_first() else { return };
    let (kind, coding) = (KINDS[usize::from(choice) % 3], CODINGS[usize::from(choice) / 48 % 4]);
    let response = format!(
        "HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-encoding: {coding}\r\ntransfer-encoding: chunked\r\n\r\n"
    );
    let mut traffic = Vec::new();
    for (marker, bytes) in parts(input).filter(|(_, bytes)| !bytes.is_empty()) {
        if marker == b'<' {
            traffic.push((false, [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()));
        } else {
            let head = format!("POST /chat HTTP/1.1\r\ncontent-length: {}\r\n\r\n", bytes.len());
            traffic.extend((!traffic.is_empty()).then(|| (false, b"0\r\n\r\n".to_vec())));
            traffic.extend([(true, [head.as_bytes(), bytes].concat()), (false, response.clone().into())]);
        }
    }
    play(
        true,
        traffic
            .iter()
            .map(|(is_request, bytes)| if *is_request { Step::Write(bytes) } else { Step::Read(bytes) }),
    );
});
