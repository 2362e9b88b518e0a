//! Spans settle a repeated opener context.

use super::*;

const CONFIRMED: &[&str] = &["confirmed session_scoped_context 2"];
const SUSPECTED: &[&str] = &["suspected session_scoped_context 2"];

fn session(play: &Play) -> Peer {
    play.process("agent").stdio(&play.process("tools"))
}

fn open(session: &Peer) {
    session.call(Ask::initialize().meta(context(STARTUP, 2)));
}

fn repeat(session: &Peer) {
    (7..9).for_each(|id| session.call(tool(STARTUP, 2, id)));
}

#[test]
fn parent_that_is_the_openers_own_span_confirms() {
    for comes_first in [false, true] {
        for label in [|it: Draft| it.with("mcp.method.name", "initialize"), Draft::client] {
            expect(WIRE, CONFIRMED, |play| {
                let session = session(play);
                let opener = label(play.span(&session.client, STARTUP, 2).under(1));
                open(&session);
                opener.end();
                if comes_first {
                    play.flush();
                }
                repeat(&session);
            });
        }
    }
}

fn one_job(label: fn(Draft) -> Draft) -> impl Fn(&Play) {
    move |play| {
        let session = session(play);
        let job = label(play.span(&session.client, STARTUP, 2));
        open(&session);
        repeat(&session);
        job.end();
    }
}

#[test]
fn parent_that_is_the_one_job_withdraws() {
    expect(WIRE, &[], one_job(|job| job));
    expect(WIRE, &[], one_job(Draft::client));
    expect_strictly(WIRE, CONFIRMED, one_job(|job| job));
}

#[test]
fn parent_that_had_ended_settles_nothing() {
    expect(WIRE, SUSPECTED, |play| {
        let session = session(play);
        let startup = play.span(&session.client, STARTUP, 2);
        open(&session);
        startup.end();
        play.scenario.wait(200);
        repeat(&session);
    });
    // A client span that returned a stream, which does the work.
    expect(WIRE, SUSPECTED, |play| {
        let session = session(play);
        play.span(&session.client, STARTUP, 2).client().end();
        play.scenario.wait(200);
        open(&session);
        repeat(&session);
    });
}

#[test]
fn calls_that_skip_the_step_they_are_made_in_stay_suspected() {
    expect(WIRE, SUSPECTED, |play| {
        let session = session(play);
        let main = play.span(&session.client, STARTUP, 2);
        open(&session);
        let step = play.span(&session.client, STARTUP, 3).under(2);
        repeat(&session);
        step.end();
        play.flush();
        main.end();
    });
}

#[test]
fn jobs_of_their_own_confirm_though_the_parent_encloses_all() {
    expect(WIRE, CONFIRMED, |play| {
        let session = session(play);
        let main = play.span(&session.client, STARTUP, 2);
        open(&session);
        for trace in [1, 2] {
            let job = play.span(&session.client, trace, 1);
            session.call(tool(STARTUP, 2, 6 + trace));
            job.end();
        }
        main.end();
    });
}
