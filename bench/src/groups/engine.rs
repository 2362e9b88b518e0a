//! Decoding, the model and the rules alone, on events from memory.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use crate::{
    figures::{Samples, alternate, compare, row},
    observers::{OBSERVER_CORE, pin},
    setup::{BOTH_BUILDS, Build, Setup},
};

const CALLS: u32 = 200_000;

pub fn speed(setup: &Setup) -> Result<()> {
    let measure = |load: String| alternate(setup.rounds, BOTH_BUILDS, |build| seconds(setup, build, &load));
    for (seen, flag) in [("one end", " --one-end"), ("both ends", "")] {
        let rates =
            measure(format!("calls {CALLS}{flag}"))?.map(|it| it.map(|s| f64::from(2 * CALLS) / s / 1e3));
        compare(&format!("Engine, 512 B, {seen} seen, thousand messages/s"), 0, rates);
    }
    let large = measure(format!("calls 200 --one-end --size {}", 1 << 20))?;
    compare("Engine, 1 MiB, GB/s", 2, large.map(|it| it.map(|s| f64::from(400 << 20) / s / 1e9)));
    Ok(())
}

/// `N` in a load stands for the count that grows.
pub fn scaling(setup: &Setup) -> Result<()> {
    let growth = |build, load: &str, few: u32| {
        let with = |count: u32| seconds(setup, build, &load.replace('N', &count.to_string()));
        Ok(with(10 * few)? / with(few)?)
    };
    let of_both = |rounds, load: &str, few| -> Result<[Samples; 2]> {
        alternate(rounds, BOTH_BUILDS, |build| growth(build, load, few))
    };

    let measure = |what| format!("Cost of a call, 10,000 {what} against 1,000");
    let load = format!("calls {CALLS} --open N --string-ids");
    compare(&measure("open calls with string ids"), 2, of_both(setup.rounds, &load, 1000)?);
    for (what, options) in [
        ("open calls with numbers as ids", "--open N"),
        ("sessions", "--sessions N"),
        ("sessions with an open call each", "--sessions N --open N"),
        ("tasks, with the calls in their traces", "--tasks N"),
    ] {
        let load = format!("calls {CALLS} {options}");
        let [ratios] = alternate(setup.rounds, [Build::Current], |build| growth(build, &load, 1000))?;
        row(&measure(what), 2, ratios);
    }

    for (what, load, few) in [
        ("12,000 open tasks against 1,200", "open-tasks N", 1200),
        ("5,000 overlapping jobs against 500", "jobs N", 500),
        ("5,000 overlapping jobs with stale calls against 500", "jobs N --stale", 500),
    ] {
        compare(&format!("CPU for {what}"), 1, of_both(setup.few_rounds(), load, few)?);
    }
    Ok(())
}

/// The release reads no prompt, so there is nothing to compare with.
pub fn causes(setup: &Setup) -> Result<()> {
    let ratio = |what: &str, [over, under]: [&str; 2]| -> Result<()> {
        let measure = |build| Ok(seconds(setup, build, over)? / seconds(setup, build, under)?);
        let [ratios] = alternate(setup.rounds, [Build::Current], measure)?;
        row(what, 2, ratios);
        Ok(())
    };
    // A call is two messages.
    let messages = format!("calls 200 --one-end --size {}", 1 << 20);
    for (what, flag) in [("history", ""), ("one turn", " --one-turn")] {
        let prompts = format!("prompts 400 {}{flag}", 1 << 20);
        ratio(&format!("Rate of 1 MiB prompts of {what}, against MCP messages"), [&messages, &prompts])?;
    }
    ratio(
        "Cost of a call with its prompts, 2,000 requests in flight against 200",
        ["users 2000", "users 200"],
    )
}

/// Of CPU, in a new process.
fn seconds(setup: &Setup, build: Build, load: &str) -> Result<f64> {
    pin(OBSERVER_CORE)?;
    let mut command = Command::new(setup.bench(build)?);
    let output = command.arg("profile").args(load.split(' ')).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(String::from_utf8(output.stdout)?.trim().parse()?)
}
