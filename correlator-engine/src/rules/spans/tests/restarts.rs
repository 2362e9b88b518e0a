//! A span link clears a trace that is restarted on purpose.

use super::*;

/// A gateway serves a request in each of the traces 1 to 3, and calls on in a new trace, whose root links to `linked`.
fn restarting(linked: fn(u64) -> Option<u64>) -> impl Fn(&Play) {
    move |play| {
        let front = tools(play);
        let back = front.server.http(&play.process("upstream"));
        for trace in 1..=3 {
            let inbound = front.send(tool(trace, 1, trace));
            let root = play.span(&back.client, 10 + trace, 1);
            back.call(Ask::tool("other").meta(context(10 + trace, 1)));
            linked(trace).into_iter().fold(root, |root, trace| root.linked(trace, 1)).end();
            inbound.done();
            play.flush();
        }
    }
}

#[test]
fn a_restart_with_a_link_is_withdrawn_and_raises_no_second_alarm() {
    for (how, verdict) in verdicts(WIRE, Scenario::new, restarting(Some)) {
        assert_eq!((verdict.lines(), alarms(&verdict).len()), (Vec::new(), 1), "{how}");
    }
}

#[test]
fn a_restart_with_no_link_to_a_request_stays_suspected() {
    expect(WIRE, &["suspected context_dropped 3"], restarting(|_| None));
    expect(WIRE, &["suspected context_dropped 3"], restarting(|_| Some(99)));
    expect(WIRE, &["suspected context_dropped 1"], restarting(|trace| (trace != 2).then_some(trace)));
}
