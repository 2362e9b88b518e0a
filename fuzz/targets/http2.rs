#![no_main]

use correlator_fuzz::{PREFACE, Step, frame, parts, play, step};

// A part that begins with a kind of frame, flags and a stream is given its length. Any other is sent as it is.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let framed = parts(input).map(|(marker, bytes)| match *bytes {
        [kind @ 1..=10, flags, stream, ref payload @ ..] => (marker, frame(kind - 1, flags, stream, payload)),
        _ => (marker, bytes.to_vec()),
    });
    let framed: Vec<_> = framed.collect();
    let preface = input.starts_with(b"~").then_some(Step::Write(PREFACE));
    play(true, preface.into_iter().chain(framed.iter().map(|(marker, bytes)| step(*marker, bytes))));
});
