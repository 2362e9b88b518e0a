//! What must be read of the MCP programs, whatever their runtime.

use correlator_tests::{Report, Runtime};
use serde_json::{Value, json};

use super::scene::{Attach, End, Scene};

/// The twin comes first, so in each client the stale calls have the four ids after this one.
const STALE_OPENER: u64 = 6;

/// The other end is Node.
#[track_caller]
pub fn assert_read(observed: Runtime, end: End, attach: Attach) {
    assert_read_against(Runtime::node(), observed, end, attach);
}

#[track_caller]
pub fn assert_read_against(peer: Runtime, observed: Runtime, end: End, attach: Attach) {
    let scene = Scene::new(end, observed, peer);
    if attach == Attach::Connected {
        return assert_older_connections_are_read(&scene, end);
    }
    let (report, clients) = (scene.play(attach, "fresh stale large parallel"), scene.versions.len());
    report.check("gaps", &report.summary["gaps"], &json!({}));
    report.has_calls(&[("initialize", 2 * clients), ("tools/call", (4 + 4 + 1 + 64) * clients)]);
    report.every_call_has("outcome", "ok").every_call_has("carrier", "meta");
    assert_only_stale_calls_are_suspect(&report, clients, STALE_OPENER);
}

/// The second call is the first after the attach. A read that was already waiting for it may pass unseen.
#[track_caller]
fn assert_older_connections_are_read(scene: &Scene, end: End) {
    let (report, clients) = (scene.play(Attach::Connected, "fresh stale large"), scene.versions.len());
    let later = || report.calls.iter().filter(|call| call["id"] != 2);
    report.check("the later calls", ids(later()), each_id(3..=13, clients));
    let is_whole = |call: &&Value| call["outcome"] == "ok" && call["carrier"] == "meta";
    report.check("those with a context and a reply", later().filter(is_whole).count(), 11 * clients);

    let opener = 2 + STALE_OPENER;
    let openers: Vec<_> = later().filter(|call| call["method"] == "initialize").collect();
    let repeats_an_opener = |call: &&Value| openers.iter().any(|it| it["traceparent"] == call["traceparent"]);
    let stale = later().filter(|call| call["method"] == "tools/call").filter(repeats_an_opener);
    report.check("calls with an opener's context", ids(stale), each_id(opener + 1..=opener + 4, clients));

    let mut gaps = json!({"tls_before_attach": clients});
    let over_http2 = usize::from(scene.versions.contains(&"http2"));
    if over_http2 > 0 {
        gaps["http2_header_table"] = 1.into();
    }
    report.check("gaps", &report.summary["gaps"], &gaps);
    // The rule holds back for a sender that has just had a gap, and for a call whose headers are unknown.
    let judged = if end == End::Client { 0 } else { clients - over_http2 };
    assert_only_stale_calls_are_suspect(&report, judged, opener);
}

#[track_caller]
fn assert_only_stale_calls_are_suspect(report: &Report, clients: usize, opener: u64) {
    report.has_findings(&vec![("session_scoped_context", "suspected", 4); clients]).has_notices(&[]);
    let suspects = report.calls.iter().filter(|call| !call["suspect"].is_null());
    report.check("the suspect calls", ids(suspects), each_id(opener + 1..=opener + 4, clients));
}

fn ids<'a>(calls: impl Iterator<Item = &'a Value>) -> Vec<u64> {
    let mut ids: Vec<_> = calls.map(|call| call["id"].as_u64().expect("a number as the id")).collect();
    ids.sort_unstable();
    ids
}

fn each_id(range: impl Iterator<Item = u64>, times: usize) -> Vec<u64> {
    range.flat_map(|id| vec![id; times]).collect()
}
