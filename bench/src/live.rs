//! The measures that run real processes under real probes.

use std::{
    path::Path,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

use crate::{
    figures::{Samples, alternate, row},
    observers::{Kind, Observer, Reported, Running, Tools},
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
            let (seconds, seen) =
                self.observe(kind, Running::native(&format!("ping-pong 512 {calls} 0"))?)?;
            if kind == Kind::Correlator {
                (sent, reported) = (sent + calls, reported + seen.calls);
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
            let [rate] = alternate(self.rounds, [transport], |it| self.share_of_bare_rate(python, it))?;
            row(&format!("Python SDK, {transport}"), rate.shown(1, "% of the bare rate"));
        }
        Ok(())
    }

    /// Two copies take turns in short bursts: over whole runs, the machine drifts by more than is measured.
    /// Each is the observed one for half of the time, since two copies are never equally fast.
    fn share_of_bare_rate(&self, python: &Path, transport: &str) -> Result<f64> {
        const BURSTS: usize = 30;
        const CALLS: usize = 15;
        let arguments = ["bench/sdk_loop.py", transport, &CALLS.to_string()];
        let start = || Running::start(Command::new(python).args(arguments));
        let mut copies = [start()?, start()?];
        let (mut bare_seconds, mut observed_seconds) = (0.0, 0.0);
        for _ in 0..copies.len() {
            let observer = Observer::attach(Kind::Correlator, &copies[1], &self.tools)?;
            let mut take_turns = |bursts| alternate(bursts, [0, 1], |copy| copies[copy].work());
            let _warming_up = take_turns(1)?;
            let [bare, observed] = take_turns(BURSTS)?;
            observer.finish()?.expect_calls(((1 + BURSTS) * CALLS) as u64)?;
            (bare_seconds, observed_seconds) = (bare_seconds + bare.sum(), observed_seconds + observed.sum());
            copies.swap(0, 1);
        }
        Ok(100.0 * bare_seconds / observed_seconds)
    }

    pub fn bystanders(&self) -> Result<()> {
        const TIMES: u32 = 2_000_000;
        let beside = |kind, workload: &str| {
            let idle = Running::native("fault")?;
            let _observer = Observer::attach(kind, &idle, &self.tools)?;
            Running::native(workload)?.work()
        };
        let kinds = [Kind::None, Kind::Floor, Kind::Correlator, Kind::CorrelatorOnCgroup];
        let [bare, observed @ ..] =
            alternate(self.rounds, kinds, |kind| beside(kind, &format!("bulk 1 {TIMES}")))?;
        let [floor, by_pid, by_cgroup] =
            observed.map(|it| it.with(&bare, |own, bare| (own - bare) * 1e9 / f64::from(2 * TIMES)));
        row("a process outside the target: the floor", floor.shown(0, " ns added to a system call"));
        for (flag, added) in [("--pid", by_pid), ("--cgroup", by_cgroup)] {
            let measure = format!("a process outside the target: `{flag}`");
            row(&measure, added.shown(0, " ns added to a system call"));
            row(&measure, added.ratio(&floor).shown(2, " times the floor's"));
        }

        for (data, flag) in [("binary data", ""), ("text", " --text")] {
            let bulk = format!("bulk 65536 50000{flag}");
            let [outside, inside] = alternate(self.rounds, [false, true], |is_target| {
                if is_target {
                    Ok(self.observe(Kind::Correlator, Running::native(&bulk)?)?.0)
                } else {
                    beside(Kind::Correlator, &bulk)
                }
            })?;
            let ratio = inside.ratio(&outside).shown(2, " times an outsider's time");
            row(&format!("a target moving 3 GiB of {data} through one pipe"), ratio);
        }
        Ok(())
    }

    pub fn daemon(&self) -> Result<()> {
        const CALLS: u64 = 40_000;
        let (mut busy, mut idle) = (Samples::default(), Samples::default());
        for _ in 0..self.rounds {
            let mut target = Running::native(&format!("ping-pong 512 {CALLS} 10000"))?;
            let observer = Observer::attach(Kind::Correlator, &target, &self.tools)?;
            busy.0.push(observer.cpu_percent_during(|| {
                ensure!(target.work()? < 4.1, "the workload fell behind its pace");
                Ok(())
            })?);
            sleep(Duration::from_millis(500));
            idle.0.push(observer.cpu_percent_during(|| {
                sleep(Duration::from_secs(3));
                Ok(())
            })?);
            observer.finish()?.expect_calls(CALLS)?;
        }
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
        let (mut reported, mut lost) = (0, 0);
        let [megabytes] = alternate(self.rounds, [Kind::Correlator], |kind| {
            let (seconds, seen) =
                self.observe(kind, Running::native(&format!("ping-pong {size} {calls} {rate}"))?)?;
            let missing = calls.checked_sub(seen.calls).context("a call was reported twice")?;
            // One lost page of a pipe spoils a large message.
            ensure!(
                seen.lacks_records || seen.lost_bytes >= missing * size.min(4096),
                "{missing} calls went missing, and only {} bytes were counted as lost",
                seen.lost_bytes
            );
            (reported, lost) = (reported + seen.calls, lost + seen.lost_bytes);
            Ok((2 * size * calls) as f64 / seconds / 1e6)
        })?;
        let size = if size < 1024 { format!("{size} B") } else { format!("{} KiB", size >> 10) };
        let (speed, sent) = (megabytes.shown(0, " MB/s"), calls * self.rounds as u64);
        row(
            &format!("ping-pong, {size}, {calls} calls {pace}"),
            format!("{speed}: {reported} of {sent} calls reported, {lost} bytes lost"),
        );
        Ok(())
    }

    fn observe(&self, kind: Kind, mut target: Running) -> Result<(f64, Reported)> {
        let observer = Observer::attach(kind, &target, &self.tools)?;
        Ok((target.work()?, observer.finish()?))
    }
}
