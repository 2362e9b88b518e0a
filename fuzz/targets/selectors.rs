#![no_main]

#[path = "../../correlator/src/capture/kernel/pods/requirements.rs"]
mod requirements;

use requirements::Requirements;

libfuzzer_sys::fuzz_target!(|input: &str| {
    if let Ok(read) = input.parse::<Requirements>() {
        assert_eq!(read.to_string().parse().as_ref(), Ok(&read));
        let has_plain_key = read.to_string().bytes().all(|byte| byte.is_ascii_alphanumeric());
        assert!(!has_plain_key || !read.hold_for(&Default::default()));
    }
});
