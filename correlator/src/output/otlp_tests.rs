//! The spans for a call that went into another job's trace.

use super::otlp::{pointer, span};
use correlator_engine::{rules::tests::causes::two_users, scenario::context};

#[test]
fn each_of_the_two_traces_gets_a_span_that_links_to_the_other() {
    let verdict = two_users(|_| context(2, 9));
    let [wrong, right] = verdict.judged()[..] else { panic!("not two calls") };
    let places = [span(wrong), pointer(wrong)].map(|span| {
        let span = span.unwrap();
        let [link] = &span.links[..] else { panic!("not one link") };
        (span.name.clone(), [span.trace_id[15], span.parent_span_id[7]], [link.trace_id[15], link.span_id[7]])
    });
    assert_eq!(
        places,
        [("tools/call find".into(), [2, 9], [1, 1]), ("misplaced tools/call find".into(), [1, 1], [2, 9])]
    );
    assert!(pointer(right).is_none());
}
