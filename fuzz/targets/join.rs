#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| correlator_engine::fuzz::join(input));
