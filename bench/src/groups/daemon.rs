//! What the daemon itself takes, of CPU and of time.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::Result;

use crate::{
    figures::{alternate, compare},
    observers::{Kind, Observer, Running},
    setup::{BOTH_BUILDS, Build, Setup},
};

struct Shares {
    calls_per_second: f64,
    /// In percent of a core.
    busy: f64,
    idle: f64,
}

pub fn measure(setup: &Setup) -> Result<()> {
    let shares = alternate(setup.rounds, BOTH_BUILDS, |build| shares(setup, build))?;
    compare("Daemon at 10,000 calls/s, % of a core", 1, shares.each_ref().map(|it| it.map(|it| it.busy)));
    compare("… the calls/s reached", 0, shares.each_ref().map(|it| it.map(|it| it.calls_per_second)));
    compare("Daemon when idle, % of a core", 2, shares.map(|it| it.map(|it| it.idle)));

    let starts = alternate(2 * setup.rounds, BOTH_BUILDS, |build| {
        let mut target = Running::native("ping-pong 512 1 0")?;
        let began = Instant::now();
        let observer = Observer::attach(Kind::Correlator(build), &target, setup)?;
        let elapsed = began.elapsed();
        // A call that follows at once shows that the probes were live.
        target.work()?;
        observer.finish()?.expect_calls(1)?;
        Ok(elapsed.as_secs_f64() * 1e3)
    })?;
    compare("Start to probes live, ms", 0, starts);

    let mut phase = 0;
    let delays = alternate(setup.rounds, BOTH_BUILDS, |build| {
        let mut target = Running::native("fault")?;
        let observer = Observer::attach(Kind::Correlator(build), &target, setup)?;
        // The fault comes at a different point of the daemon's idle pause each time.
        phase = (phase + 37) % 100;
        sleep(Duration::from_millis(200 + phase));
        let began = Instant::now();
        target.work()?;
        observer.wait_for(|text| text.contains(r#""type":"finding""#))?;
        Ok(began.elapsed().as_secs_f64() * 1e3)
    })?;
    compare("From a call to its finding, ms", 0, delays);
    Ok(())
}

fn shares(setup: &Setup, build: Build) -> Result<Shares> {
    const RATE: u64 = 10_000;
    const SECONDS: u64 = 3;
    const IDLE: Duration = Duration::from_millis(1500);
    let mut target = Running::native(&format!("ping-pong 512 {} {RATE}", SECONDS * RATE))?;
    let observer = Observer::attach(Kind::Correlator(build), &target, setup)?;
    sleep(Duration::from_millis(100));
    let before = observer.cpu_seconds()?;
    let calls_per_second = (SECONDS * RATE) as f64 / target.work()?;
    // What the daemon has put off counts too.
    sleep(Duration::from_millis(400));
    let after = observer.cpu_seconds()?;
    sleep(IDLE);
    let idle = observer.cpu_seconds()? - after;
    observer.finish()?.expect_calls(SECONDS * RATE)?;
    Ok(Shares {
        calls_per_second,
        busy: 100.0 * (after - before) / SECONDS as f64,
        idle: 100.0 * idle / IDLE.as_secs_f64(),
    })
}
