//! Getting the probes into the kernel, and saying why when that cannot be done.

use std::{
    fs,
    os::{
        fd::{AsFd, AsRawFd},
        unix::fs::MetadataExt,
    },
    path::Path,
    str::FromStr,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use aya::{
    Btf, Ebpf, EbpfLoader,
    maps::{Array, HashMap, IterableMap, Map, MapData, RingBuf},
    programs::{BtfTracePoint, ProgramError, ProgramFd, tp_btf::BtfTracePointLink},
    util::KernelVersion,
};
use aya_log::EbpfLogger;
use bytesize::ByteSize;
use correlator_ebpf::{Settings, Transfer, counter, role};
use nix::libc;

use super::{
    Targets, btf,
    cgroups::WatchedCgroups,
    privilege,
    tls::{ProbedSince, Tls, Uprobes, harm_of_uprobes},
};
use correlator_engine::wire::Pid;

/// A map's key or value, in the form that aya takes.
pub type Words<const N: usize> = [u64; N];
type TransferWords = Words<{ size_of::<Transfer>() / 8 }>;
pub type Processes = HashMap<MapData, u32, u32>;

pub static OBJECT: &[u8] = aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/probes.o"));

/// An interrupt can make the kernel skip this one, and no traffic is lost by that.
const SIGNAL_HOOK: &str = "signal_generate";
/// The first with `bpf_loop`.
const OLDEST_KERNEL: KernelVersion = KernelVersion::new(5, 17, 0);
const INITIAL_PID_NAMESPACE: u64 = 0xEFFF_FFFC;

#[derive(Clone, Copy)]
pub struct RingSize(u32);

impl Default for RingSize {
    fn default() -> Self {
        Self(64 << 20)
    }
}

impl FromStr for RingSize {
    type Err = &'static str;

    /// The kernel takes only powers of two, so the size is rounded up.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let size = text.parse().ok().filter(|size| (ByteSize::kb(64)..=ByteSize::gib(1)).contains(size));
        Ok(Self(size.ok_or("give a size from 64KiB to 1GiB")?.as_u64().next_power_of_two() as u32))
    }
}

pub struct Probes {
    pub ring: RingBuf<MapData>,
    pub counters: Array<MapData, counter::All>,
    pub processes: Processes,
    pub cgroups: WatchedCgroups,
    pub skips: Array<MapData, Words<4>>,
    pub signals: Array<MapData, Words<2>>,
    pub log: EbpfLogger<&'static dyn log::Log>,
    losses: HashMap<MapData, Words<2>, TransferWords>,
    links: Vec<BtfTracePointLink>,
    programs: Vec<ProgramFd>,
    unstarted: Option<(Uprobes, RingBuf<MapData>, ProbedSince)>,
    tls: Option<Tls>,
}

impl Probes {
    pub fn load(targets: &Targets, ring_size: RingSize) -> Result<Self> {
        check_kernel(KernelVersion::current().ok(), Path::new(btf::PATH).exists())?;
        Self::try_load(targets, ring_size).map_err(explain)
    }

    fn try_load(targets: &Targets, RingSize(ring_size): RingSize) -> Result<Self> {
        let namespace = fs::metadata("/proc/self/ns/pid").context("cannot read /proc; mount it")?.ino();
        let settings = Settings {
            layout: btf::layout()?,
            pid_namespace: if namespace == INITIAL_PID_NAMESPACE { 0 } else { namespace as u32 },
            cgroups: targets.cgroups.len() as u32,
            page_size: procfs::page_size() as u32,
            payload_limit: ring_size - ring_size / 16,
            wake_shift: (ring_size / 8).min(1 << 20).ilog2(),
        };
        let types = Btf::from_sys_fs()?;
        let mut object = EbpfLoader::new()
            .btf(Some(&types))
            .override_global("SETTINGS", bytemuck::bytes_of(&settings), true)
            .map_max_entries("RING", ring_size)
            .load(OBJECT)?;
        let multi = Uprobes::load_multi(&object);
        let hooks = hooks(targets);
        let log = EbpfLogger::init(&mut object)?;
        for &hook in &hooks {
            let program = program(&mut object, hook)?;
            program.load(hook, &types)?;
            log::debug!("{hook}: {:?} instructions verified", program.info()?.verified_instruction_count());
        }

        let cgroups = WatchedCgroups::new(
            take(&mut object, "CGROUPS")?,
            take(&mut object, "CGROUP_PATHS")?,
            take(&mut object, "REMADE")?,
            &targets.cgroups,
        )?;
        let mut processes: Processes = take(&mut object, "PROCESSES")?;
        let launcher = if targets.own_children { role::LAUNCHER } else { 0 };
        processes.insert(std::process::id(), role::OBSERVER | launcher, 0)?;

        let (mut links, mut programs) = (Vec::new(), Vec::new());
        for &hook in &hooks {
            let program = program(&mut object, hook)?;
            let link = program.attach()?;
            links.push(program.take_link(link)?);
            if hook != SIGNAL_HOOK {
                programs.push(program.fd()?.try_clone()?);
            }
        }
        let (notices, since) = (take(&mut object, "NOTICES")?, take(&mut object, "PROBED")?);
        Ok(Self {
            ring: take(&mut object, "RING")?,
            counters: take(&mut object, "COUNTERS")?,
            skips: take(&mut object, "SKIPS")?,
            signals: take(&mut object, "SIGNALS")?,
            losses: take(&mut object, "LOSSES")?,
            cgroups,
            processes,
            log,
            links,
            programs,
            unstarted: multi
                .map_or_else(|| Uprobes::load_perf_events(object), Ok)
                .inspect_err(|error| log::warn!("TLS will be reported as unreadable: {error:#}"))
                .ok()
                .map(|uprobes| (uprobes, notices, since)),
            tls: None,
        })
    }

    /// Starts to read TLS, first in the targets that are `running`.
    pub fn read_tls(&mut self, running: &[Pid]) -> Result<()> {
        if let Some((uprobes, notices, since)) = self.unstarted.take().filter(|_| harm_of_uprobes().is_none())
        {
            self.tls = Some(Tls::start(uprobes, notices, since, running)?);
        }
        Ok(())
    }

    pub fn detach(&mut self) {
        // Plaintext that outlasted the other hooks would have no process or close to go with it.
        self.tls = None;
        self.links.clear();
    }

    /// Empties `LOSSES`. Each entry is read and deleted in one step, so none written meanwhile is lost.
    #[expect(unsafe_code, reason = "aya has no call for BPF_MAP_LOOKUP_AND_DELETE_ELEM on a hash map")]
    pub fn take_losses(&mut self) -> Result<Vec<TransferWords>> {
        const LOOKUP_AND_DELETE: libc::c_int = 21;
        let map = self.losses.map().fd().as_fd().as_raw_fd() as u64;
        let mut losses = Vec::new();
        for key in self.losses.keys().collect::<Result<Vec<_>, _>>()? {
            let mut value = TransferWords::default();
            let request = [map, key.as_ptr() as u64, value.as_mut_ptr() as u64, 0];
            // SAFETY: `request` is a `bpf_attr` that points to a key and a value of the map's sizes.
            let status =
                unsafe { libc::syscall(libc::SYS_bpf, LOOKUP_AND_DELETE, &request, size_of_val(&request)) };
            losses.extend((status == 0).then_some(value));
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

/// `sys_exit` comes last, so no process is seen moving bytes before its forks are followed.
fn hooks(targets: &Targets) -> Vec<&'static str> {
    let mut hooks = Vec::from_iter(targets.own_children.then_some(SIGNAL_HOOK));
    hooks.extend((!targets.cgroups.is_empty()).then_some("cgroup_mkdir"));
    hooks.extend(["sched_process_exit", "sched_process_fork", "sched_process_exec", "sys_exit"]);
    hooks
}

/// Whether the probes for TLS load and attach.
pub fn try_uprobes(ring_size: RingSize) -> Result<()> {
    if let Some(harm) = harm_of_uprobes() {
        bail!(harm);
    }
    let mut probes = Probes::load(&Targets::own_children(), ring_size)?;
    let (uprobes, ..) = probes.unstarted.as_mut().context("the kernel refused to load them")?;
    super::inspect::try_on_ourselves(uprobes)
}

fn program<'a>(object: &'a mut Ebpf, name: &str) -> Result<&'a mut BtfTracePoint> {
    Ok(object.program_mut(name).with_context(|| format!("the probes lack {name}"))?.try_into()?)
}

fn take<M: TryFrom<Map, Error = aya::maps::MapError>>(object: &mut Ebpf, name: &str) -> Result<M> {
    Ok(object.take_map(name).with_context(|| format!("the probes lack {name}"))?.try_into()?)
}

pub fn check_kernel(version: Option<KernelVersion>, has_btf: bool) -> Result<()> {
    if let Some(version) = version.filter(|version| *version < OLDEST_KERNEL) {
        bail!("Linux {version} is too old for the probes; use {OLDEST_KERNEL} or later");
    }
    ensure!(
        has_btf,
        "{} is missing; mount /sys, or use a kernel built with CONFIG_DEBUG_INFO_BTF=y",
        btf::PATH
    );
    Ok(())
}

fn explain(error: anyhow::Error) -> anyhow::Error {
    log::debug!("{error:#}");
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    if privilege::PROBES.missing().is_some() || causes.any(|cause| cause.raw_os_error() == Some(libc::EPERM))
    {
        anyhow!(privilege::refusal())
    } else if let Some(ProgramError::LoadError { io_error, .. }) = error.downcast_ref() {
        anyhow!("the kernel refused a probe ({io_error}); set CORRELATOR_LOG=debug and report the output")
    } else {
        error.context("cannot load the probes")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unfit_kernel_gets_its_cause_and_remedy() {
        let refusal =
            |minor, btf| check_kernel(Some(KernelVersion::new(5, minor, 0)), btf).unwrap_err().to_string();
        assert_eq!(refusal(15, true), "Linux 5.15.0 is too old for the probes; use 5.17.0 or later");
        assert!(refusal(17, false).contains("CONFIG_DEBUG_INFO_BTF"));
        assert!(check_kernel(Some(OLDEST_KERNEL), true).is_ok());
    }

    #[test]
    fn a_ring_size_is_rounded_up_to_a_power_of_two() {
        let size = |text: &str| text.parse().ok().map(|RingSize(size)| size);
        assert_eq!([size("64MiB"), size("64M"), size("64k")], [Some(1 << 26), Some(1 << 26), Some(1 << 16)]);
        assert_eq!([size("4096"), size("2GiB"), size("big")], [None; 3]);
    }
}
