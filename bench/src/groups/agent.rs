//! How much correlator slows the processes that it observes, and those beside them.

use std::{process::Command, thread::sleep, time::Duration};

use anyhow::Result;

use crate::{
    figures::{Samples, alternate, compare, row},
    observers::{Kind, Observer, Running},
    setup::{Build, Setup},
};

const RELEASED: Kind = Kind::Correlator(Build::Released);
const CURRENT: Kind = Kind::Correlator(Build::Current);
const CALLS_PER_PYTHON_BURST: usize = 15;

pub fn ping_pong(setup: &Setup) -> Result<()> {
    // Those whose ratios matter most are neighbours.
    let kinds = [RELEASED, Kind::Floor, CURRENT, Kind::None];
    let [released, floor, current, bare] =
        alternate(8 * setup.rounds, kinds, |kind| call_seconds(setup, kind, 512, 16_000, 1))?;
    let builds = [released, current];
    compare("Ping-pong, 512 B, times the floor", 2, builds.each_ref().map(|it| it.ratio(&floor)));
    compare("… times bare", 2, builds.map(|it| it.ratio(&bare)));
    row("… the floor, times bare", 2, floor.ratio(&bare));
    row("… bare, µs a call", 1, bare.map(|seconds| seconds * 1e6));
    let [strace, bare] =
        alternate(setup.rounds, [Kind::Strace, Kind::None], |kind| call_seconds(setup, kind, 512, 2000, 1))?;
    row("… `strace -f`, times bare", 1, strace.ratio(&bare));

    let [released, bare, current] = alternate(2 * setup.rounds, [RELEASED, Kind::None, CURRENT], |kind| {
        call_seconds(setup, kind, 64 << 10, 200, 5)
    })?;
    compare("Ping-pong, 64 KiB, times bare", 2, [released, current].map(|it| it.ratio(&bare)));
    row("… bare, µs a call", 0, bare.map(|seconds| seconds * 1e6));
    Ok(())
}

/// A burst must fit in the ring, since a message that is dropped is not copied, and so costs less.
fn call_seconds(setup: &Setup, kind: Kind, size: u64, burst: u64, bursts: u64) -> Result<f64> {
    let mut target = Running::native(&format!("ping-pong {size} {burst} 0"))?;
    let observer = Observer::attach(kind, &target, setup)?;
    let mut seconds = 0.0;
    for _ in 0..bursts {
        sleep(Duration::from_millis(100));
        seconds += target.work()?;
    }
    if let Kind::Correlator(_) = kind {
        observer.finish()?.expect_calls(bursts * burst)?;
    }
    Ok(seconds / (bursts * burst) as f64)
}

pub fn python(setup: &Setup) -> Result<()> {
    for (transport, name) in [("stdio", "stdio"), ("http", "HTTP"), ("https", "HTTPS")] {
        let arguments = ["bench/sdk_loop.py", transport, &CALLS_PER_PYTHON_BURST.to_string()];
        let start = || Running::start(Command::new(&setup.python).args(arguments));
        let mut copies = [start()?, start()?];
        let [shares] = alternate(setup.rounds, [()], |()| share_of_bare_rate(setup, &mut copies))?;
        row(&format!("Python SDK, {name}, % of the bare rate"), 1, shares);
    }
    Ok(())
}

/// Two copies take turns in short bursts: over whole runs, the machine drifts by more than is measured.
/// Each is the observed one for half of the time, since two copies are never equally fast.
fn share_of_bare_rate(setup: &Setup, copies: &mut [Running; 2]) -> Result<f64> {
    const BURSTS: usize = 12;
    let (mut bare_seconds, mut observed_seconds) = (0.0, 0.0);
    for _ in 0..copies.len() {
        let observer = Observer::attach(CURRENT, &copies[1], setup)?;
        let mut take_turns = |bursts| alternate(bursts, [0, 1], |copy| copies[copy].work());
        let _warming_up = take_turns(1)?;
        let [bare, observed] = take_turns(BURSTS)?;
        observer.finish()?.expect_calls(((1 + BURSTS) * CALLS_PER_PYTHON_BURST) as u64)?;
        (bare_seconds, observed_seconds) = (bare_seconds + bare.sum(), observed_seconds + observed.sum());
        copies.swap(0, 1);
    }
    Ok(100.0 * bare_seconds / observed_seconds)
}

pub fn bystanders(setup: &Setup) -> Result<()> {
    const TIMES: u32 = 500_000;
    let seconds = |kind, workload: &str, is_target| {
        let (mut working, idle) = (Running::native(workload)?, Running::native("fault")?);
        let _observer = Observer::attach(kind, if is_target { &working } else { &idle }, setup)?;
        working.work()
    };
    let kinds = [Kind::Floor, Kind::None, CURRENT, Kind::CorrelatorOnCgroup];
    let [floor, bare, by_pid, by_cgroup] =
        alternate(2 * setup.rounds, kinds, |kind| seconds(kind, &format!("bulk 1 {TIMES}"), false))?;
    let added =
        |observed: &Samples| observed.with(&bare, |own, bare| (own - bare) * 1e9 / f64::from(2 * TIMES));
    row("A system call outside the target, under the floor, ns added", 0, added(&floor));
    for (flag, observed) in [("--pid", by_pid), ("--cgroup", by_cgroup)] {
        row(&format!("… under `{flag}`, ns added"), 0, added(&observed));
        row(&format!("… under `{flag}`, times the floor's"), 2, added(&observed).ratio(&added(&floor)));
    }

    for (data, flag) in [("binary data", ""), ("text", " --text")] {
        let bulk = format!("bulk 65536 {}{flag}", (3 << 30) / 65_536_u64);
        let [outside, inside] =
            alternate(setup.rounds, [false, true], |is_target| seconds(CURRENT, &bulk, is_target))?;
        row(
            &format!("A target that pipes 3 GiB of {data}, times an outsider's time"),
            2,
            inside.ratio(&outside),
        );
    }
    Ok(())
}
