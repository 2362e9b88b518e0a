//! Real relays and logs between a client and its server add no call, and take no blame.

use correlator_tests::{observe, plain, shell};

const CALLS: usize = 90;

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_relayed_call_counts_once_and_its_fault_is_its_clients() {
    for pipeline in [
        "cat | SERVER",
        "SERVER | cat",
        "tee /dev/null | SERVER | tee /dev/null",
        "cat | cat | SERVER",
        "{ tee /dev/fd/4 4>&1 >&3 | cat >/dev/null; } 3>&1 | SERVER",
        "socat STDIO EXEC:'SERVER'",
    ] {
        let steps = format!("initialize {} stale", "call ".repeat(CALLS));
        let report = observe(plain("client.py").arg(pipeline).args(&steps));
        report.has_calls(&[("initialize", 1), ("tools/call", CALLS + 1)]).every_call_has("outcome", "ok");
        report.has_only("session_scoped_context", "suspected", 1);
        report.every_call_has("client_pid", report.findings[0]["pid"].clone());
        report.every_call_has("client_program", "python").every_call_has("server_program", "python");
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_printed_request_is_no_call() {
    let request = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo"}}"#;
    observe(shell(r#"echo "$1"; echo "$1""#).arg(request)).has_calls(&[]).is_quiet();
}
