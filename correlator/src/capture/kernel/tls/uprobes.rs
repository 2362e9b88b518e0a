//! The uprobe programs, attached to one process in the best way that the kernel has.

use std::{
    fs::File,
    num::NonZeroU32,
    os::fd::{AsRawFd, OwnedFd},
};

use anyhow::{Context, Result};
use aya::{
    Ebpf,
    programs::{
        UProbe,
        uprobe::{UProbeAttachPoint, UProbeScope},
    },
};
use correlator_ebpf::function::{GO, WRITES, needs_return_probe};

use super::{multi, trials::uprobe_support};
use crate::capture::kernel::object::OBJECT;
use correlator_engine::wire::Pid;
use correlator_runtimes::Probe;

/// In the order in which they are attached. Returns come first, so no call is entered whose end would be missed.
/// Of two probes in one place, the kernel runs the later one first.
const PROGRAMS: [&str; 3] = [RETURNED, "tls_entered", GO_WRITING];
const RETURNED: &str = "tls_returned";
/// It may sleep, which Linux allows from 6.0 on. Without it, some of Go's writes are counted as lost.
const GO_WRITING: &str = "go_writing";

/// Holds a descriptor. Dropping it removes its probes, and waits for the kernel.
pub type Link = Box<dyn Send>;

pub enum Uprobes {
    Multi([OwnedFd; 3]),
    PerfEvents(Box<Ebpf>),
}

impl Uprobes {
    /// While `object` still has all its maps.
    pub fn load_multi(object: &Ebpf) -> Option<Self> {
        if !uprobe_support().has_multi_links {
            return None;
        }
        let loaded = multi::load(OBJECT, object, PROGRAMS);
        loaded.inspect_err(|error| log::debug!("no multi-uprobe links: {error:#}")).ok().map(Self::Multi)
    }

    pub fn load_perf_events(mut object: Ebpf) -> Result<Self> {
        for name in PROGRAMS {
            let program = program(&mut object, name)?;
            match program.load() {
                Err(_) if name == GO_WRITING => continue,
                loaded => loaded?,
            }
            log::debug!("{name}: {:?} instructions verified", program.info()?.verified_instruction_count());
        }
        Ok(Self::PerfEvents(object.into()))
    }

    /// The most descriptors that these probes will take.
    pub fn links_for(&self, probes: &[Probe]) -> usize {
        if matches!(self, Self::Multi(_)) { 2 } else { 2 * probes.len() }
    }

    pub fn attach(&mut self, pid: Pid, file: &File, probes: &[Probe]) -> Result<Vec<Link>> {
        // To the kernel, zero means every process.
        let process = NonZeroU32::new(pid).context("no process has pid 0")?;
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        let mut links: Vec<Link> = Vec::new();
        for (index, name) in PROGRAMS.into_iter().enumerate() {
            let probes: Vec<_> = probes.iter().copied().filter(|probe| is_for(name, probe.cookie)).collect();
            match self {
                _ if probes.is_empty() => {}
                Self::Multi(programs) => {
                    links.push(Box::new(multi::attach(
                        &programs[index],
                        &path,
                        pid,
                        &probes,
                        name == RETURNED,
                    )?));
                }
                Self::PerfEvents(object) => {
                    let program = program(object, name)?;
                    if program.fd().is_err() {
                        continue;
                    }
                    for Probe { offset, cookie } in probes {
                        let point = UProbeAttachPoint { location: offset.into(), cookie: Some(cookie) };
                        let link = program.attach(point, &path, UProbeScope::OneProcess(process))?;
                        links.push(Box::new(program.take_link(link)?));
                    }
                }
            }
        }
        Ok(links)
    }
}

fn is_for(program: &str, cookie: u64) -> bool {
    match program {
        RETURNED => needs_return_probe(cookie),
        GO_WRITING => cookie & (GO | WRITES) == GO | WRITES,
        _ => true,
    }
}

fn program<'a>(object: &'a mut Ebpf, name: &str) -> Result<&'a mut UProbe> {
    Ok(object.program_mut(name).with_context(|| format!("the probes lack {name}"))?.try_into()?)
}
