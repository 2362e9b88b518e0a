//! The links between the spans of calls.

use super::otlp::{Ids, pointer, span};
use correlator_engine::{
    rules::tests::{causes::two_users, delegation::left_running},
    scenario::context,
};

#[test]
fn each_of_the_two_traces_gets_a_span_that_links_to_the_other() {
    let verdict = two_users(|_| context(2, 9));
    let [wrong, right] = verdict.judged()[..] else { panic!("not two calls") };
    let places = [span(wrong, &Ids::default()), pointer(wrong)].map(|span| {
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

#[test]
fn a_read_links_to_the_span_of_its_write_with_a_context_or_without() {
    for is_traced in [true, false] {
        let (verdict, ids) = (left_running(is_traced), Ids::default());
        let [write, read] = ["create_entities", "read_graph"].map(|tool| {
            span(verdict.calls().find(|call| call.request.tool.as_deref() == Some(tool)).unwrap(), &ids)
                .unwrap()
        });
        let links: Vec<_> = read.links.into_iter().map(|link| (link.trace_id, link.span_id)).collect();
        assert_eq!(links, [(write.trace_id, write.span_id)]);
    }
}
