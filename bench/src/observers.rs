//! Starting a workload on one core, and an observer of it on the other.

use std::{
    fs,
    io::{BufRead, BufReader, Lines, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, ExitStatus, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::{
    sched::{CpuSet, sched_setaffinity},
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    cgroup::EmptyCgroup,
    footprint::Footprint,
    setup::{Build, Setup},
};

const OUTPUT_FAILED: i32 = 125;
pub const WORKLOAD_CORE: usize = 0;
pub const OBSERVER_CORE: usize = 1;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    None,
    Floor,
    Correlator(Build),
    /// On an empty cgroup, so that every process is an outsider.
    CorrelatorOnCgroup,
    Strace,
}

/// Children inherit it.
pub fn pin(core: usize) -> Result<()> {
    let mut cores = CpuSet::new();
    cores.set(core)?;
    sched_setaffinity(Pid::from_raw(0), &cores).context("the benchmark needs two cores")
}

/// A workload that has started, and waits for orders.
pub struct Running {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
    pub pids: Vec<String>,
}

impl Running {
    pub fn native(arguments: &str) -> Result<Self> {
        Self::start(Command::new(std::env::current_exe()?).arg("workload").args(arguments.split(' ')))
    }

    pub fn start(command: &mut Command) -> Result<Self> {
        pin(WORKLOAD_CORE)?;
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        pin(OBSERVER_CORE)?;
        let mut output = BufReader::new(child.stdout.take().context("no output")?).lines();
        let pids =
            output.next().context("the workload did not start")??.split(' ').map(String::from).collect();
        Ok(Self { child, output, pids })
    }

    /// Returns the seconds that it took.
    pub fn work(&mut self) -> Result<f64> {
        writeln!(self.child.stdin.as_ref().context("no input")?)?;
        Ok(self.output.next().context("the workload failed")??.parse()?)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}

pub struct Observer {
    child: Option<Child>,
    directory: TempDir,
    cgroup: Option<EmptyCgroup>,
}

/// What correlator wrote.
#[derive(Default)]
pub struct Reported {
    /// Those written with their context and their reply.
    pub calls: u64,
    /// Those written with their reply, with or without a context.
    pub answered: u64,
    pub spans: u64,
    pub lost_bytes: u64,
    /// The calls in confirmed findings.
    pub confirmed: u64,
    /// It said by its exit code that its output lacks records.
    pub lacks_records: bool,
}

impl Reported {
    pub fn expect_calls(&self, sent: u64) -> Result<()> {
        ensure!(self.calls == sent, "{} of {sent} calls were reported", self.calls);
        Ok(())
    }
}

impl Observer {
    /// Returns once it observes.
    pub fn attach(kind: Kind, target: &Running, setup: &Setup) -> Result<Self> {
        let pids = &target.pids;
        match kind {
            Kind::None => Ok(Self { child: None, directory: TempDir::new()?, cgroup: None }),
            Kind::Floor => Self::start(&std::env::current_exe()?, |bench, ready| {
                bench.arg("floor").arg(&setup.floor).arg(ready).args(pids);
            }),
            Kind::Strace => Self::start(Path::new("strace"), |strace, log| {
                strace
                    .args(["-f", "-e", "trace=read,write", "-s", "65536", "-p", &pids.join(","), "-o"])
                    .arg(log);
            }),
            Kind::Correlator(build) => Self::start(setup.correlator(build), |correlator, json| {
                correlator.args(["watch", "--pid", &pids[0], "--json"]).arg(json);
                // Every call is counted afterwards, and the released build removes no file.
                correlator.args(matches!(build, Build::Current).then_some("--rotate-total=off"));
            }),
            Kind::CorrelatorOnCgroup => {
                let cgroup = EmptyCgroup::create()?;
                let mut observer = Self::start(setup.correlator(Build::Current), |correlator, json| {
                    correlator.args(["watch", "--cgroup"]).arg(&cgroup.0).arg("--json").arg(json);
                })?;
                observer.cgroup = Some(cgroup);
                Ok(observer)
            }
        }
    }

    /// Returns once the program has written to the file whose path `add_arguments` is given.
    pub fn start(program: &Path, add_arguments: impl FnOnce(&mut Command, PathBuf)) -> Result<Self> {
        let mut observer = Self { child: None, directory: TempDir::new()?, cgroup: None };
        let mut command = Command::new(program);
        // With `OTEL_*` variables, correlator would export too.
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default()).stderr(Stdio::null());
        add_arguments(&mut command, observer.output());
        observer.child = Some(command.spawn().with_context(|| format!("cannot start {command:?}"))?);
        observer.wait_for(|text| !text.is_empty())?;
        Ok(observer)
    }

    fn output(&self) -> PathBuf {
        self.directory.path().join("output")
    }

    /// Polls its output, until that satisfies `is_done`.
    pub fn wait_for(&self, is_done: impl Fn(&str) -> bool) -> Result<()> {
        let began = Instant::now();
        while !is_done(&fs::read_to_string(self.output()).unwrap_or_default()) {
            ensure!(began.elapsed().as_secs() < 20, "the observer wrote nothing; the benchmark needs root");
            sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    pub fn pid(&self) -> Result<u32> {
        Ok(self.child.as_ref().context("no observer")?.id())
    }

    /// Of both its processes.
    pub fn cpu_seconds(&self) -> Result<f64> {
        Footprint::of(self.pid()?)?.cpu_seconds()
    }

    pub fn peak_mebibytes(&self) -> Result<f64> {
        let process = procfs::process::Process::new(self.pid()? as i32)?;
        Ok(process.status()?.vmhwm.context("no peak")? as f64 / 1024.0)
    }

    /// Stops correlator, and reads its output.
    pub fn finish(mut self) -> Result<Reported> {
        let lacks_records = self.stop()?.is_some_and(|status| status.code() == Some(OUTPUT_FAILED));
        let mut reported = Reported { lacks_records, ..Reported::default() };
        let mut confirmed = std::collections::HashMap::new();
        for line in self.parts()?.into_iter().flat_map(|part| BufReader::new(part).lines()) {
            let record: Value = serde_json::from_str(&line?)?;
            reported.calls += u64::from(record["traceparent"].is_string() && record["outcome"] == "ok");
            reported.answered += u64::from(record["type"] == "call" && record["outcome"] == "ok");
            reported.spans += record["spans"].as_u64().unwrap_or_default();
            reported.lost_bytes += record["lost_bytes"].as_u64().unwrap_or_default();
            if record["type"] == "finding" {
                confirmed.insert(
                    record["key"].to_string(),
                    record["count"].as_u64().filter(|_| record["level"] == "confirmed"),
                );
            }
        }
        Ok(Reported { confirmed: confirmed.into_values().flatten().sum(), ..reported })
    }

    /// The output, after the files that were rotated out of it.
    fn parts(&self) -> Result<Vec<fs::File>> {
        let paths = fs::read_dir(&self.directory)?.map(|entry| Ok(entry?.path()));
        let mut paths = paths.collect::<Result<Vec<_>>>()?;
        paths.sort_by_key(|path| (*path == self.output(), path.clone()));
        Ok(paths.into_iter().map(fs::File::open).collect::<Result<_, _>>()?)
    }

    fn stop(&mut self) -> Result<Option<ExitStatus>> {
        let Some(mut child) = self.child.take() else { return Ok(None) };
        kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM)?;
        Ok(Some(child.wait()?))
    }
}

impl Drop for Observer {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}
