//! How much traffic correlator keeps up with.

use anyhow::{Context, Result, ensure};

use crate::{
    figures::{alternate, compare, row},
    observers::{Kind, Observer, Running},
    setup::{BOTH_BUILDS, Build, Setup},
};

/// Of requests and replies, in each trial of large messages: far more than the ring holds.
const BYTES: u64 = 1 << 30;
const BISECTIONS: usize = 4;

struct Trial {
    /// Of requests and replies together.
    bytes_per_second: f64,
    missing: u64,
}

struct Search {
    unpaced: f64,
    lossless: f64,
}

pub fn unpaced(setup: &Setup) -> Result<()> {
    const CALLS: u64 = 1_000_000;
    let trials = alternate(setup.few_rounds(), BOTH_BUILDS, |build| trial(setup, build, 512, CALLS, 0.0))?;
    let kept = trials.each_ref().map(|it| it.map(|trial| (CALLS - trial.missing) as f64));
    compare("A million unpaced 512 B calls, number kept", 0, kept);
    compare("… their rate, MB/s", 0, trials.map(|it| it.map(|trial| trial.bytes_per_second / 1e6)));
    Ok(())
}

pub fn large(setup: &Setup) -> Result<()> {
    let searches = alternate(setup.few_rounds(), BOTH_BUILDS, |build| search(setup, build, 4 << 20))?;
    let lossless = searches.each_ref().map(|it| it.map(|search| search.lossless / 1e6));
    compare("Highest lossless rate of 4 MiB messages, MB/s", 0, lossless);
    compare("… the unpaced rate, MB/s", 0, searches.map(|it| it.map(|search| search.unpaced / 1e6)));

    let [searches] = alternate(setup.few_rounds(), [Build::Current], |build| search(setup, build, 64 << 10))?;
    row("Highest lossless rate of 64 KiB messages, MB/s", 0, searches.map(|search| search.lossless / 1e6));
    row("… the unpaced rate, MB/s", 0, searches.map(|search| search.unpaced / 1e6));
    Ok(())
}

/// Bisects below the unpaced rate. The result is what a trial reached, which can be less than its pace.
fn search(setup: &Setup, build: Build, size: u64) -> Result<Search> {
    let calls = BYTES / (2 * size);
    let Trial { bytes_per_second: unpaced, missing } = trial(setup, build, size, calls, 0.0)?;
    if missing == 0 {
        return Ok(Search { unpaced, lossless: unpaced });
    }
    let (mut low, mut high, mut lossless) = (0.0, unpaced, 0.0);
    for _ in 0..BISECTIONS {
        let pace = f64::midpoint(low, high);
        let trial = trial(setup, build, size, calls, pace)?;
        if trial.missing == 0 {
            (low, lossless) = (pace, trial.bytes_per_second.max(lossless));
        } else {
            high = pace;
        }
    }
    Ok(Search { unpaced, lossless })
}

/// `pace` is in bytes a second, and zero for none. Fails if calls go missing and correlator does not say so.
fn trial(setup: &Setup, build: Build, size: u64, calls: u64, pace: f64) -> Result<Trial> {
    let mut target = Running::native(&format!("ping-pong {size} {calls} {}", pace / (2 * size) as f64))?;
    let observer = Observer::attach(Kind::Correlator(build), &target, setup)?;
    let seconds = target.work()?;
    let reported = observer.finish()?;
    let missing = calls.checked_sub(reported.calls).context("a call was reported twice")?;
    // One lost page of a pipe spoils a large message.
    ensure!(
        reported.lacks_records || reported.lost_bytes >= missing * size.min(4096),
        "{missing} calls went missing, and only {} bytes were counted as lost",
        reported.lost_bytes
    );
    Ok(Trial { bytes_per_second: (2 * size * calls) as f64 / seconds, missing })
}
