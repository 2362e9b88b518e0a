#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut lines = input.split(|&byte| byte == b'\n');
    correlator_engine::fuzz::context(lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
});
