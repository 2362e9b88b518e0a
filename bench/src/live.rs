//! The measures that run real processes under real probes.

use std::{
    path::Path,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::{
    figures::{Samples, alternate, row},
    observers::{Kind, Observer, Running, Tools},
};

pub struct Live {
    pub tools: Tools,
    pub rounds: usize,
}

impl Live {
    pub fn ping_pong(&self) -> Result<()> {
        let (mut sent, mut reported) = (0, 0);
        let kinds = [Kind::None, Kind::Floor, Kind::Correlator, Kind::Strace];
        let [bare, floor, correlator, strace] = alternate(self.rounds, kinds, |kind| {
            let calls = if kind == Kind::Strace { 10_000 } else { 200_000 };
            let (seconds, summary) =
                self.observe(kind, Running::native(&format!("ping-pong 512 {calls} 0"))?)?;
            if kind == Kind::Correlator {
                (sent, reported) = (sent + calls, reported + count(&summary, "calls"));
            }
            Ok(seconds / calls as f64)
        })?;
        row("ping-pong, 512 B: no observer", bare.map(|seconds| seconds * 1e6).shown(2, " µs a call"));
        row("ping-pong, 512 B: the floor", floor.ratio(&bare).shown(2, " times bare"));
        row("ping-pong, 512 B: correlator", correlator.ratio(&bare).shown(2, " times bare"));
        row("ping-pong, 512 B: correlator", correlator.ratio(&floor).shown(2, " times the floor"));
        row("ping-pong, 512 B: `strace -f`", strace.ratio(&bare).shown(1, " times bare"));
        row("ping-pong, 512 B: calls reported in those rounds", format!("{reported} of {sent}"));
        self.count_calls(512, 1_000_000, 0.0, "unpaced")
    }

    pub fn large_messages(&self) -> Result<()> {
        for size in [64 << 10, 4 << 20] {
            for megabytes in [200.0, 400.0, 600.0, 800.0, 0.0] {
                let pace =
                    if megabytes > 0.0 { format!("paced to {megabytes} MB/s") } else { "unpaced".into() };
                self.count_calls(size, (1 << 29) / size, megabytes * 1e6 / (2 * size) as f64, &pace)?;
            }
        }
        Ok(())
    }

    pub fn python(&self, python: &Path) -> Result<()> {
        for transport in ["stdio", "http", "https"] {
            let calls = if transport == "stdio" { 1500 } else { 600 };
            let [bare, observed] = alternate(self.rounds, [Kind::None, Kind::Correlator], |kind| {
                let mut command = Command::new(python);
                let target =
                    Running::start(command.args(["bench/sdk_loop.py", transport, &calls.to_string()]))?;
                let (seconds, summary) = self.observe(kind, target)?;
                ensure!(
                    kind == Kind::None || count(&summary, "calls") == calls,
                    "calls went missing: {summary}"
                );
                Ok(seconds)
            })?;
            row(
                &format!("Python SDK, {transport}"),
                bare.ratio(&observed).map(|it| it * 100.0).shown(1, "% of the bare rate"),
            );
        }
        Ok(())
    }

    pub fn bystanders(&self) -> Result<()> {
        const TIMES: u32 = 2_000_000;
        let beside = |kind, workload: &str| {
            let idle = Running::native("fault")?;
            let _observer = Observer::attach(kind, &idle, &self.tools)?;
            Running::native(workload)?.work()
        };
        let kinds = [Kind::None, Kind::Floor, Kind::Correlator];
        let [bare, floor, correlator] =
            alternate(self.rounds, kinds, |kind| beside(kind, &format!("bulk 1 {TIMES}")))?;
        let [floor, correlator] = [floor, correlator]
            .map(|it| it.with(&bare, |own, bare| (own - bare) * 1e9 / f64::from(2 * TIMES)));
        row("a process outside the target: the floor", floor.shown(0, " ns added to a system call"));
        row("a process outside the target: correlator", correlator.shown(0, " ns added to a system call"));
        row(
            "a process outside the target: correlator",
            correlator.ratio(&floor).shown(2, " times the floor's"),
        );

        let bulk = "bulk 65536 150000";
        let [outside, inside] = alternate(self.rounds, [false, true], |is_target| {
            if is_target {
                Ok(self.observe(Kind::Correlator, Running::native(bulk)?)?.0)
            } else {
                beside(Kind::Correlator, bulk)
            }
        })?;
        row(
            "a target moving other data, 64 KiB at a time",
            inside.ratio(&outside).shown(2, " times an outsider's time"),
        );
        Ok(())
    }

    pub fn daemon(&self) -> Result<()> {
        let [idle, busy] = alternate(self.rounds, [false, true], |is_busy| {
            let mut target = Running::native("ping-pong 512 40000 10000")?;
            let observer = Observer::attach(Kind::Correlator, &target, &self.tools)?;
            sleep(Duration::from_millis(300));
            let (before, began) = (observer.cpu_seconds()?, Instant::now());
            if is_busy {
                target.work().map(drop)?;
            } else {
                sleep(Duration::from_secs(3));
            }
            Ok(100.0 * (observer.cpu_seconds()? - before) / began.elapsed().as_secs_f64())
        })?;
        row("the daemon at 10,000 calls/s", busy.shown(1, "% of a core"));
        row("the daemon, idle", idle.shown(2, "% of a core"));

        let (mut start, mut finding) = (Samples::default(), Samples::default());
        for round in 0..2 * self.rounds as u64 + 1 {
            let mut target = Running::native("fault")?;
            let began = Instant::now();
            let observer = Observer::attach(Kind::Correlator, &target, &self.tools)?;
            start.0.push(began.elapsed().as_secs_f64() * 1e3);
            // The fault comes at a different point of the daemon's idle pause each time.
            sleep(Duration::from_millis(200 + round * 37 % 100));
            let began = Instant::now();
            target.work()?;
            observer.wait_for(|text| text.contains(r#""type":"finding""#))?;
            finding.0.push(began.elapsed().as_secs_f64() * 1e3);
        }
        row("from start to probes live", start.shown(0, " ms"));
        row("from a call to its finding", finding.shown(0, " ms"));
        Ok(())
    }

    fn count_calls(&self, size: u64, calls: u64, rate: f64, pace: &str) -> Result<()> {
        let (seconds, summary) =
            self.observe(Kind::Correlator, Running::native(&format!("ping-pong {size} {calls} {rate}"))?)?;
        let (reported, lost) = (count(&summary, "calls"), count(&summary, "lost_bytes"));
        ensure!(reported == calls || lost > 0, "calls went missing, and no loss was counted: {summary}");
        let megabytes = (2 * size * calls) as f64 / seconds / 1e6;
        let size = if size < 1024 { format!("{size} B") } else { format!("{} KiB", size >> 10) };
        row(
            &format!("ping-pong, {size}, {pace}"),
            format!("{megabytes:.0} MB/s: {reported} of {calls} calls reported, {lost} bytes lost"),
        );
        Ok(())
    }

    fn observe(&self, kind: Kind, mut target: Running) -> Result<(f64, Value)> {
        let observer = Observer::attach(kind, &target, &self.tools)?;
        Ok((target.work()?, observer.finish()?))
    }
}

fn count(summary: &Value, field: &str) -> u64 {
    summary[field].as_u64().unwrap_or_default()
}
