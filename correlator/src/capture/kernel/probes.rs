//! The probes while they are attached.

use std::{
    ffi::OsString,
    fs,
    os::fd::{AsFd, AsRawFd},
};

use anyhow::{Context, Result, bail};
use aya::{
    maps::{Map, MapData, RingBuf},
    programs::{ProgramFd, tp_btf::BtfTracePointLink},
};
use correlator_ebpf::role;

use super::{
    load::{self, RingSize},
    object::{Processes, take_map},
    requests::SHARED_MAPS,
    selection,
    targets::Targets,
    tls::{self, ProbedProcesses, Sight, StartLine, Tls, Uprobes, harm_of_uprobes},
};
use correlator_engine::wire::Pid;

/// Dropping it detaches them.
pub struct Probes {
    links: Vec<BtfTracePointLink>,
    /// Those that lose traffic if the kernel skips them.
    programs: Vec<ProgramFd>,
    unstarted_tls: Option<(Uprobes, RingBuf<MapData>, ProbedProcesses)>,
    tls: Option<Tls>,
}

/// The maps that others see to.
pub struct Parts {
    pub processes: Processes,
    pub selection: Option<selection::Maps>,
    /// For the process that parses the wire.
    pub shared: Vec<MapData>,
}

impl Probes {
    /// Returns once they are live. Neither `observer` nor this process is ever a target.
    pub fn attach(targets: &Targets, ring_size: RingSize, observer: Pid) -> Result<(Self, Parts)> {
        Self::try_attach(targets, ring_size, observer).map_err(load::explain)
    }

    fn try_attach(targets: &Targets, ring_size: RingSize, observer: Pid) -> Result<(Self, Parts)> {
        let mut object = load::load(targets, ring_size)?;
        let reads_tls = harm_of_uprobes().is_none();
        let multi = if reads_tls { Uprobes::load_multi(&object) } else { None };
        let mut processes: Processes = take_map(&mut object, "PROCESSES")?;
        let launcher = if targets.own_children { role::LAUNCHER } else { 0 };
        processes.insert(std::process::id(), role::OBSERVER, 0)?;
        processes.insert(observer, role::OBSERVER | launcher, 0)?;

        let (mut links, mut programs) = (Vec::new(), Vec::new());
        for hook in load::hooks(targets) {
            let program = load::program(&mut object, hook)?;
            let link = program.attach()?;
            links.push(program.take_link(link)?);
            if hook != load::SIGNAL_HOOK {
                programs.push(program.fd()?.try_clone()?);
            }
        }
        links.extend(load::attach_to_io_uring(&mut object)?);
        let selection = targets.follows_cgroups().then(|| selection::Maps::take(&mut object)).transpose()?;
        let shared = SHARED_MAPS.into_iter().map(|name| match object.take_map(name) {
            Some(Map::RingBuf(data) | Map::Array(data) | Map::HashMap(data)) => Ok(data),
            _ => bail!("the probes lack {name}"),
        });
        let parts = Parts { processes, selection, shared: shared.collect::<Result<_>>()? };
        let mut probes = Self { links, programs, unstarted_tls: None, tls: None };
        if reads_tls {
            let (notices, probed) = (take_map(&mut object, "NOTICES")?, take_map(&mut object, "PROBED")?);
            let uprobes = multi
                .map_or_else(|| Uprobes::load_perf_events(object), Ok)
                .inspect_err(|error| log::warn!("TLS will be reported as unreadable: {error:#}"));
            probes.unstarted_tls = uprobes.ok().map(|uprobes| (uprobes, notices, probed));
        }
        Ok((probes, parts))
    }

    /// Returns once the processes that are `running` have their uprobes. Gives where `command` is to wait for its own.
    pub fn read_tls(&mut self, running: &[Pid], command: &[OsString]) -> Result<Option<StartLine>> {
        let Some((uprobes, notices, probed)) = self.unstarted_tls.take() else { return Ok(None) };
        let (tls, start_line) = Tls::start(uprobes, notices, probed, running, command)?;
        self.tls = Some(tls);
        Ok(Some(start_line))
    }

    /// Gives uprobes to a process that has become a target.
    pub fn adopt(&self, pid: Pid) {
        self.tls.iter().for_each(|tls| tls.adopt(pid));
    }

    /// Takes them from one that no longer is.
    pub fn release(&self, pid: Pid) {
        self.tls.iter().for_each(|tls| tls.release(pid));
    }

    /// Stops new records. Those in the ring can still be read.
    pub fn detach(&mut self) {
        // Plaintext that outlasted the other hooks would have no process or close to go with it.
        self.tls = None;
        self.links.clear();
    }

    /// News of what can be read of each process's TLS.
    pub fn sights(&self) -> impl Iterator<Item = (Pid, Sight)> {
        self.tls.iter().flat_map(|tls| tls.sights.try_iter())
    }

    /// How often the kernel skipped a probe because it was already running on that CPU.
    pub fn recursion_misses(&self) -> Result<u64> {
        let mut total = 0;
        for program in &self.programs {
            let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", program.as_fd().as_raw_fd()))?;
            let misses = info.lines().find_map(|line| line.strip_prefix("recursion_misses:"));
            total += misses.map_or(Ok(0), |count| count.trim().parse::<u64>())?;
        }
        Ok(total)
    }
}

/// Whether the probes for TLS load and attach.
pub fn try_uprobes(ring_size: RingSize) -> Result<()> {
    if let Some(harm) = harm_of_uprobes() {
        bail!(harm);
    }
    let (mut probes, _) = Probes::attach(&Targets::own_children(), ring_size, std::process::id())?;
    let (uprobes, ..) = probes.unstarted_tls.as_mut().context("the kernel refused to load them")?;
    tls::try_on_ourselves(uprobes)
}
