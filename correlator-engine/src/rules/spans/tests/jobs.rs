//! Root spans as the jobs of an agent that serves no requests.

use std::cell::Cell;

use super::*;

/// An agent whose calls each have a fresh parent id in the header, as with Python's `mcp` 1.x.
struct Agent<'a> {
    play: &'a Play,
    session: Peer,
    serial: Cell<u64>,
}

impl<'a> Agent<'a> {
    fn new(play: &'a Play) -> Self {
        Self::of(play, play.process("agent"))
    }

    fn of(play: &'a Play, agent: Process) -> Self {
        let session = agent.session(&play.process("tools"));
        session.call(Ask::initialize().header(context(STARTUP, 2)));
        Self { play, session, serial: 10.into() }
    }

    fn call(&self, trace: u64) {
        self.serial.update(|serial| serial + 1);
        self.play.scenario.wait(10);
        self.session.call(Ask::tool("add").header(context(trace, self.serial.get())));
        self.play.scenario.wait(10);
    }

    fn root(&self, trace: u64) -> Draft {
        self.play.span(&self.session.client, trace, 1)
    }

    /// A job in a trace of its own, whose two calls go out in `sent_in`.
    fn job(&self, trace: u64, sent_in: u64) {
        let job = self.root(trace);
        (0..2).for_each(|_| self.call(sent_in));
        job.end();
    }
}

fn stale_jobs(count: u64) -> impl Fn(&Play) {
    move |play| {
        let agent = Agent::new(play);
        (1..=count).for_each(|trace| agent.job(trace, STARTUP));
    }
}

#[test]
fn two_jobs_whose_calls_stay_in_the_start_up_trace() {
    expect(WIRE, &["confirmed session_scoped_context 4"], stale_jobs(2));
    expect_quiet(WIRE, stale_jobs(1));
}

#[test]
fn more_jobs_are_confirmed_in_any_order() {
    for (how, verdict) in verdicts(WIRE, Scenario::new, stale_jobs(5)) {
        let lines = verdict.lines();
        assert!(
            matches!(&*lines, [line] if line.starts_with("confirmed session_scoped")),
            "{how}: {lines:?}"
        );
    }
}

#[test]
fn jobs_whose_calls_stay_in_the_environments_trace() {
    expect(WIRE, &["confirmed process_scoped_context 4"], |play| {
        let agent = Agent::of(play, play.scenario.process_with("agent", context(9, 1)));
        (1..=2).for_each(|trace| agent.job(trace, 9));
    });
}

#[test]
fn jobs_that_send_their_own_context_are_quiet() {
    expect_quiet(WIRE, |play| {
        let agent = Agent::new(play);
        (1..=3).for_each(|trace| agent.job(trace, trace));
    });
}

#[test]
fn session_for_the_first_job_is_quiet_if_later_jobs_move_on() {
    expect_quiet(WIRE, |play| {
        let process = play.process("agent");
        let first = play.span(&process, STARTUP, 1);
        let agent = Agent::of(play, process);
        agent.call(STARTUP);
        first.end();
        (1..=2).for_each(|trace| agent.job(trace, trace));
    });
}

#[test]
fn one_long_job_and_a_heartbeat_beside_it_are_quiet() {
    for calls_between in [1, 5] {
        expect_quiet(WIRE, |play| {
            let process = play.process("agent");
            let job = play.span(&process, STARTUP, 1);
            let agent = Agent::of(play, process);
            for trace in 1..=6 {
                (0..calls_between).for_each(|_| agent.call(STARTUP));
                let heartbeat = agent.root(trace);
                agent.call(STARTUP);
                heartbeat.end();
            }
            job.end();
        });
    }
}

#[test]
fn coincidence_is_withdrawn_when_the_long_job_goes_on() {
    expect(WIRE, &[], |play| {
        let agent = Agent::new(play);
        (1..=2).for_each(|trace| agent.job(trace, STARTUP));
        play.flush();
        (0..4).for_each(|_| agent.call(STARTUP));
        agent.job(3, STARTUP);
    });
}

#[test]
fn client_spans_and_roots_of_other_processes_are_no_jobs() {
    expect_quiet(WIRE, |play| {
        let (agent, other) = (Agent::new(play), play.process("other"));
        for trace in 1..=3 {
            let roots = [agent.root(trace).client(), play.span(&other, 10 + trace, 1)];
            agent.call(STARTUP);
            roots.into_iter().for_each(Draft::end);
        }
    });
}

fn in_order(story: impl FnOnce(&Play)) -> Verdict {
    let play = Play::new(Scenario::new(), Route::Wire, 0);
    story(&play);
    play.finish()
}

#[test]
fn a_rare_call_between_jobs_keeps_it_suspected() {
    let verdict = in_order(|play| {
        let agent = Agent::new(play);
        (1..=3).for_each(|trace| agent.job(trace, STARTUP));
        agent.call(STARTUP);
        agent.job(4, STARTUP);
    });
    verdict.expect(&["suspected session_scoped_context 8"]);
}

#[test]
fn overlapping_jobs_or_a_late_attach_keep_it_suspected() {
    const SUSPECTED: &[&str] = &["suspected session_scoped_context 4"];
    expect(WIRE, SUSPECTED, |play| {
        let agent = Agent::new(play);
        let first = agent.root(1);
        agent.call(STARTUP);
        let second = agent.root(2);
        (0..2).for_each(|_| agent.call(STARTUP));
        first.end();
        agent.call(STARTUP);
        second.end();
    });
    expect(WIRE, SUSPECTED, |play| {
        let process = play.scenario.unobserved("agent");
        process.attach();
        let agent = Agent::of(play, process);
        (1..=2).for_each(|trace| agent.job(trace, STARTUP));
    });
}

#[test]
fn spans_that_a_collector_passes_on_are_not_its_jobs() {
    let verdict = in_order(|play| {
        let agent = Agent::new(play);
        let (relay, remote) = (&agent.session.client, play.scenario.unobserved("remote"));
        (1..=2).for_each(|trace| agent.job(trace, STARTUP));
        let export =
            Ask::http("POST", "/v1/traces", play.batch()).field("content-type", "application/x-protobuf");
        remote.http(relay).send(export.clone()).status(200);
        relay.http(&remote).send(export).status(200);
    });
    verdict.expect_quiet();
}

#[test]
fn each_stale_call_of_many_overlapping_jobs_is_counted_once() {
    let overlapping = |is_stale: bool| {
        in_order(|play| {
            let agent = Agent::new(play);
            let jobs: Vec<_> = (1..=30).map(|trace| agent.root(trace)).collect();
            (1..=30).for_each(|trace| agent.call(if is_stale { STARTUP } else { trace }));
            jobs.into_iter().for_each(Draft::end);
        })
    };
    overlapping(true).expect(&["suspected session_scoped_context 30"]);
    overlapping(false).expect_quiet();
}

#[test]
fn concurrent_jobs_with_a_session_each_are_quiet() {
    expect_quiet(WIRE, |play| {
        let (process, server) = (play.process("agent"), play.process("tools"));
        let begin = |trace| {
            let (root, session) = (play.span(&process, trace, 1), process.session(&server));
            session.call(Ask::initialize().meta(context(trace, 2)));
            (root, session)
        };
        let (long_root, long) = begin(1);
        for trace in 2..6 {
            let (root, session) = begin(trace);
            long.call(tool(1, 10 + trace, 10 + trace));
            session.call(tool(trace, 3, 7));
            session.close();
            root.end();
        }
        long_root.end();
    });
}

#[test]
fn a_long_job_beside_short_ones_is_never_confirmed() {
    for has_calls_of_their_own in [false, true] {
        let story = |play: &Play| {
            let process = play.process("agent");
            let long = play.span(&process, STARTUP, 1);
            let agent = Agent::of(play, process);
            let other = agent.session.client.http(&play.process("other"));
            // The long job calls every 200 ms, and each short one takes 330.
            for (trace, pauses) in (1..).zip([[70, 200, 60], [140, 190, 0], [10, 200, 120]]) {
                let job = agent.root(trace);
                has_calls_of_their_own.then(|| other.call(tool(trace, 2, trace)));
                for (index, pause) in pauses.into_iter().enumerate() {
                    play.scenario.wait(pause);
                    (index < 2).then(|| agent.call(STARTUP));
                }
                job.end();
            }
            long.end();
        };
        for (how, verdict) in verdicts(WIRE, Scenario::new, story) {
            assert!(verdict.revisions().all(|it| it.level.name() != "confirmed"), "{how}");
        }
    }
}

/// The start-up span has ended, but a task that it began may have its context.
#[test]
fn slow_jobs_after_start_up_are_confirmed_if_their_calls_lie_alike() {
    for (second, level) in [((400, 900), "confirmed"), ((1300, 250), "suspected")] {
        expect(WIRE, &[&format!("{level} session_scoped_context 2")], |play| {
            let process = play.process("agent");
            let startup = play.span(&process, STARTUP, 2);
            let agent = Agent::of(play, process);
            startup.end();
            play.flush();
            for (trace, (before, after)) in [(1, (400, 900)), (2, second)] {
                let job = agent.root(trace);
                play.scenario.wait(before);
                agent.call(STARTUP);
                play.scenario.wait(after);
                job.end();
            }
        });
    }
}

#[test]
fn a_call_that_outlasts_its_job_shows_background_work() {
    let verdict = in_order(|play| {
        let agent = Agent::new(play);
        (1..=2).for_each(|trace| agent.job(trace, STARTUP));
        let job = agent.root(3);
        agent.call(STARTUP);
        let open = agent.session.send(Ask::tool("add").header(context(STARTUP, 99)));
        job.end();
        play.scenario.wait(10);
        open.done();
    });
    verdict.expect(&["suspected session_scoped_context 5"]);
}

#[test]
fn a_session_that_was_opened_beside_a_job_is_no_start_ups() {
    let verdict = in_order(|play| {
        let process = play.process("agent");
        let earlier = play.span(&process, 9, 1);
        let agent = Agent::of(play, process);
        earlier.end();
        (1..=2).for_each(|trace| agent.job(trace, STARTUP));
    });
    verdict.expect(&["suspected session_scoped_context 4"]);
}

/// Jobs with no pause between them. Each list has in turn the milliseconds outside a call and those of a call.
fn back_to_back(jobs: &[Vec<u64>]) -> Verdict {
    // What `Play` waits before a span starts or ends.
    const MARGIN: u64 = 5;
    in_order(|play| {
        let agent = Agent::new(play);
        for (trace, times) in (1..).zip(jobs) {
            let job = agent.root(trace);
            for (times, serial) in times.chunks(2).zip(10 * trace..) {
                let &[outside, inside] = times else {
                    play.scenario.wait(times[0].saturating_sub(MARGIN));
                    break;
                };
                play.scenario.wait(outside);
                let call = agent.session.send(Ask::tool("add").header(context(STARTUP, serial)));
                play.scenario.wait(inside);
                call.done();
            }
            job.end();
        }
    })
}

/// The times are those of Python's `mcp` 1.30, with a quick server and on a busy machine.
#[test]
fn overhead_of_a_real_client_around_each_call_is_no_pause() {
    for jobs in [[[4, 5, 8, 5, 2], [5, 3, 8, 3, 6]], [[10, 12, 16, 12, 9], [14, 8, 22, 11, 8]]] {
        back_to_back(&jobs.map(Vec::from)).expect(&["confirmed session_scoped_context 4"]);
    }
}

#[test]
fn pauses_of_a_quick_background_job_are_no_overhead() {
    let slow_calls = [vec![20, 10, 40, 10, 20], vec![20, 10, 40, 10, 20]];
    let quick_calls = [vec![10, 1, 20, 1, 10], vec![10, 1, 20, 1, 10]];
    for jobs in [slow_calls, quick_calls] {
        back_to_back(&jobs).expect(&["suspected session_scoped_context 4"]);
    }
    let many_calls = [[10, 10].as_slice(), &[20, 10].repeat(4), &[10]].concat();
    back_to_back(&[many_calls.clone(), many_calls]).expect(&["suspected session_scoped_context 10"]);
}
