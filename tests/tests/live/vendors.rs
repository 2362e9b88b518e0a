//! Each provider's replies, whole and streamed, as that vendor's own client library reads them.

use correlator_tests::{Certificates, Observer, Sdk, correlator, python};

const ALL: &str = "chat responses anthropic gemini converse ollama";
/// Bedrock's client undoes no compression of its own accord.
const DECOMPRESSING: &str = "chat responses anthropic gemini ollama";

/// All calls go out in the first request's trace. Over TLS, OpenAI's client speaks HTTP/2.
#[track_caller]
fn every_call_has_its_cause(options: &str, clients: &str) {
    let certificates = Certificates::make();
    let model =
        certificates.given_to(python(Sdk::Frameworks, &format!("models/stand_in.py {options}"))).start();
    let agent = python(Sdk::Frameworks, &format!("models/vendors.py {} {clients}", model.read_line()));
    let report = Observer::run(correlator("run"), certificates.given_to(agent)).finish();
    let causes = report.calls.iter().map(|call| {
        report.check("the link", call["cause_link"].as_str(), Some("model"));
        format!("{} {}", call["id"], call["cause_trace_id"].as_str().unwrap_or_default())
    });
    report.check("causes", &causes.collect(), &report.exit.stdout);
    let calls = 4 * clients.split(' ').count() as u64;
    report.has_findings(&[("crossed_context", "confirmed", calls - 2)]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn in_clear_text() {
    every_call_has_its_cause("", ALL);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn over_tls_in_brotli() {
    every_call_has_its_cause("--tls --coding br", DECOMPRESSING);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn in_zstd() {
    every_call_has_its_cause("--coding zstd", "chat anthropic");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn matrix_codings() {
    every_call_has_its_cause("--tls", ALL);
    for options in
        ["--coding gzip", "--coding br", "--coding zstd", "--tls --coding gzip", "--tls --coding zstd"]
    {
        every_call_has_its_cause(options, DECOMPRESSING);
    }
}
