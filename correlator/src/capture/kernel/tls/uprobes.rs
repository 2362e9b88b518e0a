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
    util::KernelVersion,
};
use correlator_ebpf::function::{GO, WRITES, needs_return_probe};

use super::multi;
use crate::capture::kernel::object::OBJECT;
use correlator_engine::wire::Pid;
use correlator_runtimes::Probe;

/// In the order in which they are attached. Returns come first, so no call is entered whose end would be missed.
/// Of two probes in one place, the kernel runs the later one first.
const PROGRAMS: [&str; 3] = [RETURNED, "tls_entered", GO_WRITING];
const RETURNED: &str = "tls_returned";
/// It may sleep, which Linux allows from 6.0 on. Without it, some of Go's writes are counted as lost.
const GO_WRITING: &str = "go_writing";
/// Earlier kernels have such links too, but run them for a process's first thread alone.
pub const MULTI_LINKS: KernelVersion = KernelVersion::new(6, 10, 0);

/// Holds a descriptor. Dropping it removes its probes, and waits for the kernel.
pub type Link = Box<dyn Send>;

pub enum Uprobes {
    Multi([OwnedFd; 3]),
    PerfEvents(Box<Ebpf>),
}

impl Uprobes {
    /// While `object` still has all its maps.
    pub fn load_multi(object: &Ebpf) -> Option<Self> {
        if KernelVersion::current().ok()? < MULTI_LINKS {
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

/// Why this kernel gets no uprobes, and the remedy.
pub fn harm_of_uprobes() -> Option<&'static str> {
    KernelVersion::current().is_ok_and(seccomp_is_fatal).then_some(
        "on this kernel, a return probe can make a seccomp filter kill its process; use Linux 6.12.14, 6.13.3 or later",
    )
}

/// These kernels return from a probed function through a new system call, and let a seccomp filter
/// that does not know it kill the process. A process can install one at any time.
fn seccomp_is_fatal(kernel: KernelVersion) -> bool {
    let version = KernelVersion::new;
    cfg!(target_arch = "x86_64")
        && [version(6, 11, 0)..version(6, 12, 14), version(6, 13, 0)..version(6, 13, 3)]
            .iter()
            .any(|faulty| faulty.contains(&kernel))
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn only_kernels_without_the_fix_are_unsafe_under_seccomp() {
        let fatal = |(minor, patch)| seccomp_is_fatal(KernelVersion::new(6, minor, patch));
        assert_eq!([(11, 0), (12, 13), (13, 2)].map(fatal), [true; 3]);
        assert_eq!([(10, 9), (12, 14), (13, 3), (14, 0)].map(fatal), [false; 4]);
    }
}
