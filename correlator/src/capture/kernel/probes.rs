//! The probes while they are live: their records, and what they are asked and told.

use std::{
    fs,
    ops::Deref,
    os::fd::{AsFd, AsRawFd, BorrowedFd},
};

use anyhow::{Context, Result, bail};
use aya::{
    maps::{Array, HashMap, IterableMap, MapData, RingBuf},
    programs::{ProgramFd, tp_btf::BtfTracePointLink},
};
use aya_log::EbpfLogger;
use bytemuck::{must_cast, must_cast_ref};
use correlator_ebpf::{Half, Signalled, Skip, Transfer, counter, role};
use nix::{libc, sys::signal::Signal};

use super::{
    cgroups::{Renewal, WatchedCgroups},
    load::{self, RingSize, SIGNAL_HOOK},
    object::{Processes, Words, take_map},
    targets::{self, Targets},
    tls::{self, ProbedProcesses, Sight, StartLine, Tls, Uprobes, harm_of_uprobes},
};
use crate::capture::clock::monotonic;
use correlator_engine::{
    record::Survivor,
    wire::{Pid, RawProgram},
};

type TransferWords = Words<{ size_of::<Transfer>() / 8 }>;

/// Dropping it detaches them.
pub struct Probes {
    ring: RingBuf<MapData>,
    counters: Array<MapData, counter::All>,
    processes: Processes,
    cgroups: WatchedCgroups,
    skips: Array<MapData, Words<4>>,
    signals: Array<MapData, Words<2>>,
    losses: HashMap<MapData, Words<2>, TransferWords>,
    log: EbpfLogger<&'static dyn log::Log>,
    links: Vec<BtfTracePointLink>,
    programs: Vec<ProgramFd>,
    tls: Option<Tls>,
}

type UnstartedTls = (Uprobes, RingBuf<MapData>, ProbedProcesses);

impl Probes {
    /// Returns once they are live. Each process of a `--pid` tree that runs already is `found`, as of that
    /// moment in the kernel's time.
    pub fn start(
        targets: &Targets,
        ring_size: RingSize,
        mut found: impl FnMut(u64, Pid, RawProgram),
    ) -> Result<Self> {
        let (mut probes, tls) = Self::attach(targets, ring_size)?;
        let time = monotonic();
        let mut running = targets.cgroup_members();
        targets.enrol(&mut probes.processes, |pid, program| {
            found(time, pid, program);
            running.push(pid);
        })?;
        if let Some((uprobes, notices, probed)) = tls {
            probes.tls = Some(Tls::start(uprobes, notices, probed, &running, &targets.command)?);
        }
        Ok(probes)
    }

    fn attach(targets: &Targets, ring_size: RingSize) -> Result<(Self, Option<UnstartedTls>)> {
        Self::try_attach(targets, ring_size).map_err(load::explain)
    }

    fn try_attach(targets: &Targets, ring_size: RingSize) -> Result<(Self, Option<UnstartedTls>)> {
        let mut object = load::load(targets, ring_size)?;
        let reads_tls = harm_of_uprobes().is_none();
        let multi = if reads_tls { Uprobes::load_multi(&object) } else { None };
        let cgroups = WatchedCgroups::new(
            take_map(&mut object, "CGROUPS")?,
            take_map(&mut object, "CGROUP_PATHS")?,
            take_map(&mut object, "REMADE")?,
            &targets.cgroups,
        )?;
        let mut processes: Processes = take_map(&mut object, "PROCESSES")?;
        let launcher = if targets.own_children { role::LAUNCHER } else { 0 };
        processes.insert(std::process::id(), role::OBSERVER | launcher, 0)?;

        let (mut links, mut programs) = (Vec::new(), Vec::new());
        for hook in load::hooks(targets) {
            let program = load::program(&mut object, hook)?;
            let link = program.attach()?;
            links.push(program.take_link(link)?);
            if hook != SIGNAL_HOOK {
                programs.push(program.fd()?.try_clone()?);
            }
        }
        links.extend(load::attach_to_io_uring(&mut object)?);
        let probes = Self {
            ring: take_map(&mut object, "RING")?,
            counters: take_map(&mut object, "COUNTERS")?,
            skips: take_map(&mut object, "SKIPS")?,
            signals: take_map(&mut object, "SIGNALS")?,
            losses: take_map(&mut object, "LOSSES")?,
            log: EbpfLogger::init(&mut object)?,
            cgroups,
            processes,
            links,
            programs,
            tls: None,
        };
        if !reads_tls {
            return Ok((probes, None));
        }
        let (notices, probed) = (take_map(&mut object, "NOTICES")?, take_map(&mut object, "PROBED")?);
        let uprobes = multi
            .map_or_else(|| Uprobes::load_perf_events(object), Ok)
            .inspect_err(|error| log::warn!("TLS will be reported as unreadable: {error:#}"));
        Ok((probes, uprobes.ok().map(|uprobes| (uprobes, notices, probed))))
    }

    /// Stops new records. Those in the ring can still be read.
    pub fn detach(&mut self) {
        // Plaintext that outlasted the other hooks would have no process or close to go with it.
        self.tls = None;
        self.links.clear();
    }

    /// News of what can be read of a process's TLS.
    pub fn next_sight(&self) -> Option<(Pid, Sight)> {
        self.tls.as_ref()?.sights.try_recv().ok()
    }

    pub fn take_start_line(&mut self) -> Option<StartLine> {
        self.tls.as_mut()?.start_line.take()
    }

    pub fn has_process(&self, pid: Pid) -> bool {
        self.processes.get(&pid, 0).is_ok()
    }

    /// Its room in the ring is given back when it is dropped.
    pub fn next_record(&mut self) -> Option<impl Deref<Target = [u8]>> {
        self.ring.next()
    }

    /// Readable each time the ring has filled by another step.
    pub fn ring_wakeups(&self) -> BorrowedFd<'_> {
        self.ring.as_fd()
    }

    /// Readable when a watched cgroup may have been made anew.
    pub fn cgroup_wakeups(&self) -> Option<BorrowedFd<'_>> {
        self.cgroups.wakeups()
    }

    pub fn renew_cgroups(&mut self) -> Renewal {
        self.cgroups.renew()
    }

    /// Whether a process of a `--pid` tree, or of the command's, still runs.
    pub fn has_trees(&self) -> bool {
        // One pass can miss both a parent that exits and the child that it leaves.
        (0..2).any(|_| targets::tree_members(&self.processes).next().is_some())
    }

    /// The processes of those trees that still run.
    pub fn survivors(&self) -> Vec<Survivor> {
        let describe = |pid| Some(Survivor { pid, program: targets::name_of(pid)?.into() });
        let mut survivors: Vec<_> = targets::tree_members(&self.processes).filter_map(describe).collect();
        survivors.sort_by_key(|survivor| survivor.pid);
        survivors.dedup_by_key(|survivor| survivor.pid);
        survivors
    }

    pub fn signalled(&self, signal: Signal) -> Result<Signalled> {
        Ok(must_cast(self.signals.get(&(signal as u32), 0)?))
    }

    pub fn skip(&mut self, half: Half, skip: &Skip) -> Result<()> {
        Ok(self.skips.set(half.skip_slot(), must_cast_ref::<_, Words<4>>(skip), 0)?)
    }

    pub fn flush_log(&mut self) {
        self.log.flush();
    }

    pub fn counters(&self) -> Result<counter::All> {
        Ok(self.counters.get(&0, 0)?)
    }

    /// Empties `LOSSES`. Each entry is read and deleted in one step, so none written meanwhile is lost.
    #[expect(unsafe_code, reason = "aya has no call for BPF_MAP_LOOKUP_AND_DELETE_ELEM on a hash map")]
    pub fn take_losses(&mut self) -> Result<Vec<Transfer>> {
        const LOOKUP_AND_DELETE: libc::c_int = 21;
        let map = self.losses.map().fd().as_fd().as_raw_fd() as u64;
        let mut losses = Vec::new();
        for key in self.losses.keys().collect::<Result<Vec<_>, _>>()? {
            let mut value = TransferWords::default();
            let request = [map, key.as_ptr() as u64, value.as_mut_ptr() as u64, 0];
            // SAFETY: `request` is a `bpf_attr` that points to a key and a value of the map's sizes.
            let status =
                unsafe { libc::syscall(libc::SYS_bpf, LOOKUP_AND_DELETE, &request, size_of_val(&request)) };
            if status == 0 {
                losses.push(must_cast(value));
            }
        }
        Ok(losses)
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
    let (_probes, tls) = Probes::attach(&Targets::own_children(), ring_size)?;
    let (mut uprobes, ..) = tls.context("the kernel refused to load them")?;
    tls::try_on_ourselves(&mut uprobes)
}
