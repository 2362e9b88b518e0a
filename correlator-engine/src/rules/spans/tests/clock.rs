//! Spans have the times of the wall clock, which can be set, and runs on through a suspend.

use super::*;

const STEPS: [i64; 4] = [2, 3600, -2, -3600];

#[test]
fn spans_join_their_calls_on_both_sides_of_a_step() {
    for (seconds, is_flushed) in STEPS.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        expect(WIRE, &["confirmed misparented_span 2"], |play| {
            let peer = tools(play);
            traced_call(play, &peer, (1, 2), 7, || play.span(&peer.server, 8, 1));
            is_flushed.then(|| play.flush());
            play.scenario.wait(3000);
            play.scenario.step_clock(seconds);
            play.scenario.wait(3000);
            traced_call(play, &peer, (2, 2), 8, || play.span(&peer.server, 9, 1));
        });
    }
}

#[test]
fn a_step_makes_no_ghost() {
    for seconds in STEPS {
        expect_quiet(WIRE, |play| {
            let work = Work::begin(play);
            play.scenario.wait(3000);
            play.scenario.step_clock(seconds);
            play.scenario.wait(3000);
            work.span(5).end();
            work.end("completed");
        });
    }
}

#[test]
fn records_have_the_times_of_the_wall_clock() {
    let scenario = Scenario::new();
    let peer = scenario.process("agent").http(&scenario.process("tools"));
    let mut sent = Vec::new();
    for (id, seconds) in (1..).zip(STEPS) {
        scenario.step_clock(seconds);
        sent.push(scenario.wall_time());
        peer.call(tool(id, 1, id));
    }
    let delays: Vec<_> =
        scenario.finish().calls().zip(sent).map(|(it, sent)| it.start.since(sent).as_millis()).collect();
    assert_eq!(delays, [1; 4]);
}
