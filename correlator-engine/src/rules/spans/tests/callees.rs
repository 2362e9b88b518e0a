//! `misparented_span` and `fanout_mismatch`.

use super::*;

const CONFIRMED: &[&str] = &["confirmed misparented_span 1"];
const SUSPECTED: &[&str] = &["suspected misparented_span 1"];

/// A call from span 1-2, under the root 1-1.
fn served(callee: impl Fn(&Play, &Process) -> Draft) -> impl Fn(&Play) {
    move |play| {
        let peer = tools(play);
        let job = play.span(&peer.client, 1, 1);
        traced_call(play, &peer, (1, 2), 7, || callee(play, &peer.server));
        job.end();
    }
}

#[test]
fn callee_that_starts_a_trace() {
    let story = served(|play, server| play.span(server, 9, 3));
    expect(WIRE, CONFIRMED, &story);
    expect(GATE, SUSPECTED, &story);
}

#[test]
fn callee_under_its_own_start_up_span_is_found_when_that_comes() {
    let story = |is_exported| {
        served(move |play, server| {
            let span = play.span(server, 9, 8);
            if is_exported {
                span.end();
            }
            play.span(server, 9, 3).under(8)
        })
    };
    expect(WIRE, CONFIRMED, story(true));
    expect(GATE, SUSPECTED, story(true));
    expect_quiet(BOTH, story(false));
}

#[test]
fn callee_under_another_remote_parent() {
    expect(WIRE, CONFIRMED, served(|play, server| play.span(server, 9, 3).under_remote(8)));
    expect(WIRE, CONFIRMED, served(|play, server| play.span(server, 1, 3).under_remote(1)));
}

#[test]
fn callee_that_keeps_the_context_of_the_first_call() {
    expect(WIRE, CONFIRMED, |play| {
        let peer = tools(play);
        traced_call(play, &peer, (1, 2), 7, || play.span(&peer.server, 1, 3).under_remote(2));
        traced_call(play, &peer, (1, 4), 8, || play.span(&peer.server, 1, 5).under_remote(2));
    });
}

#[test]
fn callee_that_continues_or_links_is_quiet() {
    expect_quiet(BOTH, served(|play, server| play.span(server, 1, 3).under_remote(2)));
    expect_quiet(BOTH, served(|play, server| play.span(server, 9, 3).linked(1, 2)));
    expect_quiet(
        BOTH,
        served(|play, server| {
            play.span(server, 9, 4).server().linked(1, 2).end();
            play.span(server, 9, 3).under(4)
        }),
    );
}

/// Middleware can pass its span on by injecting it, which makes it look remote.
#[test]
fn spans_between_are_quiet_until_and_after_they_come() {
    for under in [Draft::under, Draft::under_remote] {
        expect_quiet(
            BOTH,
            served(|play, server| {
                play.span(server, 1, 4).under_remote(2).server().end();
                under(play.span(server, 1, 3), 4)
            }),
        );
    }
}

#[test]
fn a_span_between_that_made_a_call_is_not_of_another_process() {
    expect_quiet(
        WIRE,
        served(|play, server| {
            let request = play.span(server, 1, 4).under_remote(2).server();
            server.http(&play.process("keys")).call(tool(1, 4, 50));
            request.end();
            play.span(server, 1, 3).under(4)
        }),
    );
}

#[test]
fn either_carrier_may_be_the_parent() {
    for parent in [2, 4] {
        expect_quiet(WIRE, |play| {
            let peer = tools(play);
            let pending = peer.send(tool(1, 2, 7).header(context(1, 4)));
            play.span(&peer.server, 1, 3).under_remote(parent).server().tool_call(7).end();
            pending.done();
        });
    }
}

/// Only the caller is observed, and the callee's span comes through the gate.
fn behind_a_proxy(callee: impl Fn(&Play, &Process) -> Draft) -> impl Fn(&Play) {
    move |play| {
        let peer = play.scenario.process("planner").a2a(&play.process("worker"), Dialect::JsonRpc10);
        let pending = peer.send(Ask::message().message_id("m").header(context(1, 2)));
        callee(play, &peer.server).server().message("m").end();
        pending.task(TASK, "completed");
    }
}

#[test]
fn what_an_unobserved_callee_received_is_not_known() {
    expect_quiet(GATE, behind_a_proxy(|play, worker| play.span(worker, 1, 3).under_remote(8)));
    expect(GATE, SUSPECTED, behind_a_proxy(|play, worker| play.span(worker, 9, 3)));
}

#[test]
fn a_call_with_no_context_has_no_parent_to_continue() {
    expect(WIRE, &["notice no_context 1"], |play| {
        let peer = tools(play);
        let pending = peer.send(Ask::tool("add").id(7));
        play.span(&peer.server, 9, 3).server().tool_call(7).end();
        pending.done();
    });
}

/// Stateless clients all count from 1, and a batch of spans comes long after the first of their calls.
#[test]
fn many_clients_with_one_id() {
    let story = |stray| {
        move |play: &Play| {
            let peer = tools(play);
            for trace in 1..=60 {
                let pending = [trace, 100 + trace].map(|trace| peer.send(tool(trace, 2, 1)));
                for trace in [trace, 100 + trace] {
                    let callee = play.span(&peer.server, if trace == stray { 999 } else { trace }, 3);
                    (if trace == stray { callee } else { callee.under_remote(2) })
                        .server()
                        .tool_call(1)
                        .end();
                }
                pending.into_iter().for_each(|it| it.done());
                if trace == 45 {
                    peer.call(tool(500, 2, 1));
                }
            }
        }
    };
    for (stray, lines) in [(0, &[][..]), (1, CONFIRMED)] {
        let play = Play::new(Scenario::new(), Route::Wire, 0);
        story(stray)(&play);
        play.finish().expect(lines);
    }
}

#[test]
fn a_gap_may_hide_the_true_call() {
    let play = Play::new(Scenario::new(), Route::Wire, 0);
    let peer = tools(&play);
    let unseen = play.scenario.unobserved("other").http(&peer.server);
    let pending =
        [peer.send(tool(1, 2, 1)), play.scenario.losing(&peer.server, || unseen.send(tool(9, 2, 1)))];
    play.span(&peer.server, 9, 3).under_remote(2).server().tool_call(1).end();
    pending.into_iter().for_each(|it| it.done());
    play.finish().expect_quiet();
}

#[test]
fn strays_are_withdrawn_when_the_true_callee_comes() {
    expect(GATE, &[], |play| {
        let (peer, other) = (tools(play), play.process("other"));
        traced_call(play, &peer, (1, 2), 7, || {
            for trace in [8, 9] {
                play.span(&other, trace, 3).server().tool_call(7).end();
            }
            // Its parent, the span of the HTTP request, never comes.
            play.span(&peer.server, 1, 3).under_remote(6)
        });
    });
}

fn fan_out(last_callee: impl Fn(&Play, &Process) -> Option<Draft>) -> impl Fn(&Play) {
    move |play| {
        let peer = tools(play);
        for id in [2, 3] {
            traced_call(play, &peer, (1, id), id, || play.span(&peer.server, 1, 10 + id).under_remote(id));
        }
        play.flush();
        let client = play.span(&peer.client, 1, 4).under(1).client().tool_call(4);
        last_callee(play, &peer.server).into_iter().for_each(|it| it.server().tool_call(4).end());
        client.end();
    }
}

#[test]
fn fan_out_with_a_callee_elsewhere() {
    expect(GATE, &["suspected fanout_mismatch 1"], fan_out(|play, server| Some(play.span(server, 9, 14))));
    expect_quiet(GATE, fan_out(|play, server| Some(play.span(server, 1, 14).under_remote(4))));
    expect_quiet(GATE, fan_out(|_, _| None));
}
