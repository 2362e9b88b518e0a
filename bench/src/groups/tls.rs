//! The CPU time that observation adds to a call over TLS, in a client in each runtime.

use anyhow::{Result, ensure};

use crate::{
    figures::{alternate, row},
    observers::Observer,
    runtimes::{Launcher, OTHERS, PYTHON, Pair, Runtime},
    setup::{Build, Setup},
};

const CALLS_PER_BURST: usize = 100;
const BURSTS: usize = 10;
/// The compilers of Java and JavaScript need thousands of calls to settle. Python needs only to connect.
const WARM_UP_BURSTS: usize = 100;

/// Microseconds of CPU for a call.
struct Cost {
    bare: f64,
    added: f64,
}

/// A runtime that fails does not stop the others.
pub fn measure(setup: &Setup) -> Result<()> {
    let launcher = Launcher::new(&setup.python)?;
    let mut failed = Vec::new();
    for runtime in OTHERS {
        if let Err(error) = beside_python(setup, &launcher, runtime) {
            eprintln!("{}: {error:#}", runtime.name);
            failed.push(runtime.name);
        }
    }
    ensure!(failed.is_empty(), "no figures for {failed:?}");
    Ok(())
}

/// Python takes turns with each runtime, so that the ratio is of two figures from the same minute.
fn beside_python(setup: &Setup, launcher: &Launcher, runtime: Runtime) -> Result<()> {
    let bursts = WARM_UP_BURSTS + setup.rounds * 2 * (1 + BURSTS);
    let start = |runtime| launcher.pair(runtime, bursts, CALLS_PER_BURST);
    let mut pairs = [start(PYTHON)?, start(runtime)?];
    alternate(WARM_UP_BURSTS, [0, 1], |copy| pairs[1].clients[copy].burst())?;
    alternate(1, [0, 1], |copy| pairs[0].clients[copy].burst())?;
    let [python, own] = alternate(setup.rounds, [0, 1], |index| cost(setup, &mut pairs[index]))?;
    let [python_added, added] = [&python, &own].map(|samples| samples.map(|cost| cost.added));
    let ratio = added.ratio(&python_added);
    row(&format!("A call over TLS in {}, µs of CPU added", runtime.name), 1, added);
    row("… in Python beside it", 1, python_added);
    row("… times Python's", 2, ratio);
    row("… bare, µs of CPU a call", 0, own.map(|cost| cost.bare));
    Ok(())
}

/// Two copies take turns in short bursts: over whole runs, the machine drifts by more than is measured.
/// Each is the observed one for half of the time, since two copies are never equally fast.
fn cost(setup: &Setup, pair: &mut Pair) -> Result<Cost> {
    let (mut bare_seconds, mut observed_seconds) = (0.0, 0.0);
    for _ in 0..2 {
        let pid = pair.clients[1].pid().to_string();
        let observer = Observer::start(setup.correlator(Build::Current), |correlator, json| {
            correlator.args(["watch", "--pid", &pid, "--json"]).arg(json);
        })?;
        let mut take_turns = |bursts| alternate(bursts, [0, 1], |copy| pair.clients[copy].burst());
        let _warming_up = take_turns(1)?;
        let [bare, observed] = take_turns(BURSTS)?;
        // The reply to the first call may come to a read that was waiting before the attach.
        let (sent, answered) = (((1 + BURSTS) * CALLS_PER_BURST) as u64, observer.finish()?.answered);
        ensure!((sent - 1..=sent).contains(&answered), "{answered} of {sent} calls were reported");
        (bare_seconds, observed_seconds) = (bare_seconds + bare.sum(), observed_seconds + observed.sum());
        pair.clients.swap(0, 1);
    }
    let for_each_call = |seconds| seconds * 1e6 / (2 * BURSTS * CALLS_PER_BURST) as f64;
    Ok(Cost { bare: for_each_call(bare_seconds), added: for_each_call(observed_seconds - bare_seconds) })
}
