//! Spans that come after their calls have left the history.

use super::*;

/// How many calls the history holds.
const REMEMBERED: u64 = 16_384;

/// The two spans of a call are delivered only after so many other calls.
fn delivered_after(other_calls: u64) -> Verdict {
    let play = Play::new(Scenario::new(), Route::Wire, 0);
    let peer = tools(&play);
    traced_call(&play, &peer, (1, 2), 0, || play.span(&peer.server, 1, 3).under_remote(2));
    play.scenario.wait(1000);
    for id in 1..=other_calls {
        peer.call(tool(100 + id, 1, id));
    }
    play.finish()
}

#[test]
fn a_forgotten_call_and_its_spans_are_counted_and_raise_nothing() {
    let verdict = delivered_after(REMEMBERED);
    let evictions = &verdict.expect_quiet().summary.evictions;
    assert_eq!(evictions["calls that await their spans"], 1);
    assert_eq!(evictions["calls of spans that came late"], 2);
}

#[test]
fn the_oldest_call_that_is_remembered_counts_as_no_loss() {
    assert!(delivered_after(REMEMBERED - 1).expect_quiet().summary.evictions.is_empty());
}
