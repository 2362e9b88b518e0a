//! The guests of `cargo xtask vm`.

/// For a test that would change or observe the whole machine.
pub fn assert_in_guest() {
    let arguments = std::fs::read_to_string("/proc/cmdline").unwrap();
    assert!(
        arguments.contains("correlator_guest=1"),
        "this test takes a whole machine: run `cargo xtask vm`"
    );
}
