//! `misshapen_trace`.

use super::*;

const NOTICE: &[&str] = &["notice misshapen_trace 2"];

/// Two calls go through a gateway, whose span 3 is under the client's span 2. It sends on the parent id `sent`.
fn gateway(sent: u64, has_span: bool) -> impl Fn(&Play) {
    move |play| {
        let front = tools(play);
        let back = front.server.http(&play.process("upstream"));
        for trace in [1, 2] {
            let client = play.span(&front.client, trace, 2).client().tool_call(trace);
            let call = front.send(tool(trace, 2, trace));
            let own = play.span(&front.server, trace, 3).under_remote(2).server().tool_call(trace);
            let upstream = back.send(tool(trace, sent, 10 + trace).header(context(trace, 3)));
            play.span(&back.server, trace, 4).under_remote(sent).server().tool_call(10 + trace).end();
            upstream.done();
            has_span.then(|| own.end());
            call.done();
            client.end();
        }
        play.flush();
        front.server.exit();
    }
}

#[test]
fn a_hop_that_records_a_span_and_passes_on_the_old_parent_gets_a_notice() {
    expect(WIRE, NOTICE, gateway(2, true));
    expect(WIRE, &[], gateway(2, false));
    expect(WIRE, &[], gateway(3, true));
}

#[test]
fn parents_that_a_hop_makes_and_never_exports_get_a_notice() {
    expect(WIRE, NOTICE, gateway(5, true));
    expect(WIRE, &[], gateway(5, false));
}

#[test]
fn a_finding_on_the_spans_of_a_process_that_has_exited_has_its_pod() {
    let play = Play::new(Scenario::new(), Route::Wire, 0);
    let names = crate::wire::PlaceNames { pod: Some("nightly-0".into()), ..Default::default() };
    let job = play.scenario.process_in("job", names.clone());
    for trace in [1, 2] {
        let top = play.span(&job, trace, 1);
        play.span(&job, trace, 3).under(2).end();
        top.end();
    }
    play.flush_at_once();
    job.exit();
    let verdict = play.finish();
    let place = verdict.expect(NOTICE).findings().next().unwrap().place.as_ref().unwrap();
    assert_eq!(*place.names.borrow(), names);
}

/// In each job, a step has a span under it. The steps' own spans are exported after `delay`, if at all.
fn steps(jobs: u64, delay: Option<u64>) -> impl Fn(&Play) {
    move |play| {
        let agent = play.process("agent");
        let mut steps = Vec::new();
        for trace in 1..=jobs {
            let job = play.span(&agent, trace, 1);
            steps.push(play.span(&agent, trace, 2).under(1));
            play.span(&agent, trace, 3).under(2).end();
            job.end();
        }
        play.flush_at_once();
        play.scenario.wait(delay.unwrap_or(30_000));
        if delay.is_some() {
            play.span(&agent, 9, 1).end();
            play.flush_at_once();
            steps.into_iter().for_each(Draft::end);
        }
    }
}

#[test]
fn so_do_those_within_a_process_unless_one_is_lost_or_they_come_late() {
    expect(WIRE, NOTICE, steps(2, None));
    expect(WIRE, &[], steps(1, None));
    expect(WIRE, &[], steps(2, Some(60_000)));
}

/// Each of two calls has two spans of this kind, side by side or one under the other.
fn twice(is_server: bool, is_nested: bool) -> impl Fn(&Play) {
    move |play| {
        let tools = tools(play);
        for id in [1, 2] {
            let (process, kind): (_, fn(_) -> Draft) =
                if is_server { (&tools.server, Draft::server) } else { (&tools.client, Draft::client) };
            let spans = || {
                [(2, 1), (3, 1 + u64::from(is_nested))]
                    .map(|(own, parent)| kind(play.span(process, id, own).under_remote(parent).tool_call(id)))
            };
            let clients = (!is_server).then(spans);
            let call = tools.send(tool(id, if is_server { 1 } else { 3 }, id));
            is_server.then(spans).into_iter().flatten().rev().for_each(Draft::end);
            call.done();
            clients.into_iter().flatten().rev().for_each(Draft::end);
        }
    }
}

#[test]
fn a_call_that_is_instrumented_twice_gets_a_notice() {
    for (is_server, is_nested) in [(false, false), (false, true), (true, false), (true, true)] {
        expect(WIRE, NOTICE, twice(is_server, is_nested));
    }
}

#[test]
fn calls_of_two_sessions_with_one_id_do_not() {
    expect(BOTH, &[], |play| {
        let one = tools(play);
        let other = one.client.http(&play.process("other"));
        let spans = [2, 3].map(|id| play.span(&one.client, 1, id).under(1).client().tool_call(1));
        [one.send(tool(1, 2, 1)), other.send(tool(1, 3, 1))].into_iter().for_each(|call| call.done());
        spans.into_iter().for_each(Draft::end);
    });
}

#[test]
fn two_siblings_with_no_id_get_it_too() {
    let story = |play: &Play| {
        let tools = tools(play);
        let spans = [2, 3].map(|id| {
            play.span(&tools.client, 1, id).under(1).client().with("mcp.method.name", "tools/call")
        });
        tools.call(tool(1, 3, 1));
        spans.into_iter().for_each(Draft::end);
    };
    for (how, verdict) in verdicts(WIRE, Scenario::new, story) {
        let mut lines = verdict.lines();
        lines.sort();
        assert_eq!(lines, ["notice call_identity_missing 2", "notice misshapen_trace 1"], "{how}");
    }
}
