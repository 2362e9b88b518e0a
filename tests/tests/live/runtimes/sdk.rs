//! The official MCP SDK's client on the runtimes that can stand in for Node.

use correlator_tests::{Certificates, Program, bun, deno, in_checkout, observe};
use serde_json::json;

#[track_caller]
fn assert_sdk_is_read(engine: Program) {
    let certificates = Certificates::make();
    let script = |name| engine.clone().arg(in_checkout("tests/programs/node").join(name));
    let run = |jobs| {
        let server = script("http_server.mjs").arg(certificates.path()).start();
        let agent = script("agent.mjs").arg(server.read_line()).arg(jobs);
        let report = observe(certificates.given_to(agent));
        server.finish().has_code(0);
        report.has_calls(&[("initialize", 1), ("tools/call", 4)]).every_call_has("tls", true);
        report.every_call_has("outcome", "ok").check("gaps", &report.summary["gaps"], &json!({}));
        report
    };
    run("startup-span").has_only("session_scoped_context", "suspected", 4);
    run("own-trace").is_quiet();
}

#[test]
#[ignore = "needs root: cargo xtask release-check"]
fn matrix_on_bun() {
    assert_sdk_is_read(bun("1.5"));
}

#[test]
#[ignore = "needs root: cargo xtask release-check"]
fn matrix_on_deno() {
    assert_sdk_is_read(deno("deno-2.8/bin/deno"));
}
