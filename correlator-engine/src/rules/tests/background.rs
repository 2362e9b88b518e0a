//! A worker that is never idle, and whose calls stay in the start-up trace: a background job's, or its requests' own.

use super::*;
use crate::record::Level;

const SEEDS: u64 = 200;

enum Step {
    NextRequest,
    Call,
}

/// Plays steps at their times in milliseconds, all in one event loop. Returns whether anything was ever confirmed.
fn is_confirmed(mut steps: Vec<(u64, Step)>) -> bool {
    let team = Team::new();
    let site = team.scenario.unobserved("browser").http(&team.worker);
    let (start, mut open) = (team.scenario.now(), None);
    steps.sort_by_key(|&(time, _)| time);
    for ((time, step), serial) in steps.into_iter().zip(10..) {
        team.scenario.wait(time.saturating_sub(team.scenario.now().since(start).as_millis() as u64));
        match step {
            Step::NextRequest => {
                open.take().into_iter().for_each(Pending::done);
                open = Some(site.send(Ask::http("POST", "/chat", "hi").header(context(serial, 1))));
            }
            Step::Call => team.tools.call(tool(context(STARTUP, serial))),
        }
    }
    let verdict = team.finish();
    assert_ne!(verdict.findings().count(), 0);
    verdict.revisions().any(|it| it.level == Level::Confirmed)
}

/// The times at which each of `intervals` ends.
fn ends(intervals: impl Iterator<Item = u64>) -> impl Iterator<Item = u64> {
    intervals.scan(0, |sum, interval| {
        *sum += interval;
        Some(*sum)
    })
}

/// Requests of about 300 ms, back to back, beside a job whose pauses `pause` draws.
fn beside_requests(seed: u64, pause: impl Fn(&mut fastrand::Rng, u64) -> u64) -> bool {
    let mut random = fastrand::Rng::with_seed(seed);
    let (spread, period, count) = ([1, 10, 200][seed as usize % 3], random.u64(30..700), random.usize(3..12));
    let requests: Vec<_> = ends((0..count).map(|_| 300 - spread + random.u64(..2 * spread))).collect();
    let (first, last) = (random.u64(..period) + 1, requests[count - 1]);
    let pauses = [first].into_iter().chain(std::iter::repeat_with(|| pause(&mut random, period)));
    let calls = ends(pauses).take_while(|&time| time < last).map(|time| (time, Step::Call));
    is_confirmed([0].into_iter().chain(requests).map(|time| (time, Step::NextRequest)).chain(calls).collect())
}

#[test]
fn a_job_on_a_timer_is_never_confirmed() {
    let confirmed =
        (0..SEEDS).filter(|&seed| beside_requests(seed, |random, period| period + random.u64(..3)));
    assert_eq!(confirmed.collect::<Vec<_>>(), [0_u64; 0]);
}

#[test]
fn a_job_with_jitter_is_never_confirmed() {
    let jitter = |random: &mut fastrand::Rng, period| period / 2 + random.u64(..period);
    assert_eq!((0..SEEDS).filter(|&seed| beside_requests(seed, jitter)).collect::<Vec<_>>(), [0_u64; 0]);
}

#[test]
fn a_job_that_calls_at_random_is_never_confirmed() {
    let poisson = |random: &mut fastrand::Rng, period| 5 + (-random.f64().ln() * period as f64) as u64;
    assert_eq!((0..SEEDS).filter(|&seed| beside_requests(seed, poisson)).collect::<Vec<_>>(), [0_u64; 0]);
}

/// Each request works for `before`, calls a tool, and works for `after`.
fn of_requests(seed: u64, before: std::ops::Range<u64>, after: std::ops::Range<u64>) -> bool {
    let mut random = fastrand::Rng::with_seed(seed);
    let times = ends((0..6).flat_map(|_| [random.u64(before.clone()), random.u64(after.clone())]));
    let steps = times.zip((0..6).flat_map(|_| [Step::Call, Step::NextRequest]));
    is_confirmed([(0, Step::NextRequest)].into_iter().chain(steps).collect())
}

#[test]
fn calls_that_begin_or_end_with_their_requests_are_confirmed() {
    for (before, after) in [(4..8, 4..8), (4..6, 500..3000), (500..3000, 4..6)] {
        let missed: Vec<_> =
            (0..20).filter(|&seed| !of_requests(seed, before.clone(), after.clone())).collect();
        assert_eq!(missed, [0_u64; 0], "{before:?} {after:?}");
    }
}

#[test]
fn calls_amid_slow_requests_are_confirmed_by_their_thread_or_by_a_silence() {
    for (has_threads, idle, level) in
        [(true, 0, "confirmed"), (false, 9000, "confirmed"), (false, 0, "suspected")]
    {
        let team = Team::new();
        for (trace, before, after) in [(1, 400, 900), (2, 1300, 250)] {
            let thread = if has_threads { team.worker.another_thread() } else { team.worker.clone() };
            team.scenario.wait(idle);
            let request = team.tasks.served_by(&thread).send(Ask::message().header(context(trace, 1)));
            team.scenario.wait(before);
            team.tools.used_by(&thread).call(tool(context(STARTUP, 10 + trace)));
            team.scenario.wait(after);
            request.done();
        }
        team.finish().expect(&[&format!("{level} session_scoped_context 2")]);
    }
}

#[test]
fn a_quick_job_in_its_own_thread_is_not_confirmed_beside_quick_requests() {
    let team = Team::new();
    let tools = team.tools.used_by(&team.worker.another_thread());
    for (trace, before) in (1..).zip([3, 11, 7, 13]) {
        let request = team.begin(context(trace, 1));
        team.scenario.wait(before);
        tools.call(tool(context(STARTUP, 10 + trace)));
        team.scenario.wait(16 - before);
        request.done();
    }
    team.finish().expect(&["suspected session_scoped_context 4"]);
}

#[test]
fn a_job_that_takes_long_to_begin_is_not_confirmed() {
    let requests = (0..4).map(|n| (9000 + n * 400, Step::NextRequest));
    let calls = [9070, 9250, 9300, 9520, 9610, 9900].map(|time| (time, Step::Call));
    assert!(!is_confirmed(requests.chain(calls).collect()));
}

#[test]
fn a_call_that_outlasts_its_request_shows_a_background_job() {
    let team = Team::new();
    for trace in 1..=4 {
        let request = team.begin(context(trace, 1));
        let call = team.tools.send(tool(context(STARTUP, 10 + trace)));
        let [first, second] = if trace == 3 { [request, call] } else { [call, request] };
        first.done();
        team.scenario.wait(5);
        second.done();
    }
    team.finish().expect(&["suspected session_scoped_context 4"]);
}

/// Two of its calls fall in each request, and little time is left beside them.
#[test]
fn a_poller_in_a_tight_loop_is_not_confirmed_beside_short_requests() {
    let team = Team::new();
    for (trace, lead) in [(1, 10), (2, 6)] {
        let request = team.begin(context(trace, 1));
        for (serial, pause) in [(10 + trace, lead), (20 + trace, 20)] {
            team.scenario.wait(pause);
            let call = team.tools.send(tool(context(STARTUP, serial)));
            team.scenario.wait(6);
            call.done();
        }
        team.scenario.wait(12);
        request.done();
    }
    team.finish().expect(&["suspected session_scoped_context 4"]);
}
