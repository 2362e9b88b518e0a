//! What correlator takes in all: its main process, the keeper, and their maps in the kernel.

use std::{collections::BTreeMap, fs, time::Duration};

use anyhow::{Context, Result};
use nix::{time::clock_getcpuclockid, unistd::Pid};

const MIB: f64 = (1 << 20) as f64;

pub struct Footprint(Vec<i32>);

impl Footprint {
    pub fn of(main: u32) -> Result<Self> {
        let children = procfs::process::Process::new(main as i32)?.task_main_thread()?.children()?;
        Ok(Self(children.into_iter().chain([main]).map(|pid| pid as i32).collect()))
    }

    /// Threads that have ended count too.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let clocks = self.0.iter().map(|&pid| clock_getcpuclockid(Pid::from_raw(pid))?.now());
        Ok(clocks.map(|time| time.map(Duration::from)).sum::<nix::Result<Duration>>()?.as_secs_f64())
    }

    /// Their resident pages, of which a shared one counts once. The ring is one of the maps.
    pub fn processes_mib(&self) -> Result<f64> {
        let mut bytes = 0;
        for &pid in &self.0 {
            for region in procfs::process::Process::new(pid)?.smaps()? {
                if !format!("{:?}", region.pathname).contains("bpf-map") {
                    bytes += region.extension.map.get("Pss").context("smaps has no Pss")?;
                }
            }
        }
        Ok(bytes as f64 / MIB)
    }

    pub fn maps_mib(&self) -> Result<f64> {
        let mut maps = BTreeMap::new();
        for pid in &self.0 {
            for descriptor in fs::read_dir(format!("/proc/{pid}/fdinfo"))? {
                let text = fs::read_to_string(descriptor?.path()).unwrap_or_default();
                let field =
                    |name| text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u64>().ok());
                maps.extend(field("map_id:").zip(field("memlock:")));
            }
        }
        Ok(maps.values().sum::<u64>() as f64 / MIB)
    }
}
