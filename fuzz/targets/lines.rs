#![no_main]

use correlator_fuzz::{parts, play, step};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let size = 1 + input.len() % 23;
    let whole =
        parts(input).filter(|(_, bytes)| !bytes.is_empty()).map(|(marker, bytes)| step(marker, bytes));
    let split = parts(input).flat_map(|(marker, bytes)| bytes.chunks(size).map(move |it| step(marker, it)));
    assert_eq!(play(false, whole), play(false, split));
});
