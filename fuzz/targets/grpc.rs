#![no_main]

use correlator_fuzz::{PREFACE, Step, frame, parts, play, step};

const PATHS: [&str; 7] = [
    "/lf.a2a.v1.A2AService/SendMessage",
    "/lf.a2a.v1.A2AService/SendStreamingMessage",
    "/lf.a2a.v1.A2AService/CancelTask",
    "/a2a.v1.A2AService/SendMessage",
    "/a2a.v1.A2AService/TaskSubscription",
    "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    // With no path, the method is known by the shape of the message.
    "",
];
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const END_HEADERS: u8 = 4;

// The first byte picks the method. A part that begins with `+` is given a message's prefix.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&method, input)) = input.split_first() else { return };
    let path = PATHS[usize::from(method) % PATHS.len()].as_bytes();
    let fields = if path.is_empty() { vec![0x83] } else { [&[0x83, 4, path.len() as u8], path].concat() };
    let request = frame(HEADERS, END_HEADERS, 1, &fields);
    let response = frame(HEADERS, END_HEADERS, 1, &[0x88]);
    let data = parts(input).map(|(marker, bytes)| match bytes {
        [b'+', message @ ..] => (marker, [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat()),
        _ => (marker, bytes.to_vec()),
    });
    let data: Vec<_> = data.map(|(marker, bytes)| (marker, frame(DATA, 0, 1, &bytes))).collect();
    let opening = [Step::Write(PREFACE), Step::Write(&request), Step::Read(&response)];
    play(true, opening.into_iter().chain(data.iter().map(|(marker, bytes)| step(*marker, bytes))));
});
