#![no_main]

use correlator_fuzz::{parts, play, step};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    play(true, parts(input).map(|(marker, bytes)| step(marker, bytes)));
});
