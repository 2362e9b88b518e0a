//! One thread closes a descriptor while another uses it, or its number.

use correlator_tests::{observe, plain};

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_close_does_not_end_the_connection_that_has_its_number_next() {
    observe(plain("threaded_client.py 4 1000"))
        .has_calls(&[("tools/call", 4000)])
        .every_call_has("outcome", "ok");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_blocked_read_stays_with_its_stream() {
    for change in ["close", "replace"] {
        let report = observe(plain("blocked_read.py").arg(change));
        report.has_calls(&[("tools/call", 1)]).every_call_has("outcome", "error");
        report.every_call_has("client_program", "python").every_call_has("server_program", "python");
    }
}
