//! Getting the probes into the kernel, and saying why when that cannot be done.

use std::{fs, os::unix::fs::MetadataExt, str::FromStr};

use anyhow::{Context, Result, anyhow};
use aya::{
    Btf, Ebpf, EbpfLoader,
    programs::{BtfTracePoint, ProgramError, tp_btf::BtfTracePointLink},
};
use bytesize::ByteSize;
use correlator_ebpf::{
    Settings,
    selection::{MAX_KEYS, MAX_PATTERNS, MAX_WATCHED},
};
use nix::libc;

use super::{
    btf,
    features::{check_btf, try_features},
    object::OBJECT,
    privilege,
    targets::Targets,
};

/// An interrupt can make the kernel skip this one, and no traffic is lost by that.
pub const SIGNAL_HOOK: &str = "signal_generate";
/// Each with the name that its tracepoint has on older kernels. All else works without them.
const IO_URING_HOOKS: [(&str, Option<&str>); 3] = [
    ("io_uring_submit_req", Some("io_uring_submit_sqe")),
    ("io_uring_complete", None),
    ("io_uring_task_add", None),
];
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

/// Makes the maps, and has the kernel verify the hooks that these targets need.
pub fn load(targets: &Targets, RingSize(ring_size): RingSize) -> Result<Ebpf> {
    let namespace = fs::metadata("/proc/self/ns/pid").context("cannot read /proc; mount it")?.ino();
    let settings = Settings {
        layout: btf::layout()?,
        pid_namespace: if namespace == INITIAL_PID_NAMESPACE { 0 } else { namespace as u32 },
        follows_cgroups: targets.follows_cgroups().into(),
        page_size: procfs::page_size() as u32,
        payload_limit: ring_size - ring_size / 16,
        wake_shift: (ring_size / 8).min(1 << 20).ilog2(),
    };
    let for_cgroups = |entries| if targets.follows_cgroups() { entries } else { 1 };
    let mut object = EbpfLoader::new()
        .override_global("SETTINGS", bytemuck::bytes_of(&settings), true)
        .map_max_entries("RING", ring_size)
        .map_max_entries("WATCHED", for_cgroups(MAX_WATCHED))
        .map_max_entries("CGROUP_KEYS", for_cgroups(MAX_KEYS))
        .map_max_entries("CGROUP_PATTERNS", for_cgroups(MAX_PATTERNS))
        .load(OBJECT)?;
    let types = Btf::from_sys_fs()?;
    for hook in hooks(targets) {
        verify(&mut object, hook, hook, &types)?;
    }
    if settings.layout.knows_io_uring() {
        for (hook, former_name) in IO_URING_HOOKS {
            let loaded = verify(&mut object, hook, hook, &types).or_else(|error| match former_name {
                Some(tracepoint) => verify(&mut object, hook, tracepoint, &types),
                None => Err(error),
            });
            if let Err(error) = loaded {
                log::warn!(
                    "streams that are used through io_uring may go unnoticed, since {hook} did not load"
                );
                log::debug!("{error:#}");
            }
        }
    }
    Ok(object)
}

fn verify(object: &mut Ebpf, hook: &str, tracepoint: &str, types: &Btf) -> Result<()> {
    let program = program(object, hook)?;
    program.load(tracepoint, types)?;
    log::debug!("{hook}: {:?} instructions verified", program.info()?.verified_instruction_count());
    Ok(())
}

/// Attaches those of the hooks for io_uring that this kernel has taken.
pub fn attach_to_io_uring(object: &mut Ebpf) -> Result<Vec<BtfTracePointLink>> {
    let mut links = Vec::new();
    for (hook, _) in IO_URING_HOOKS {
        let program = program(object, hook)?;
        if program.fd().is_ok() {
            let link = program.attach()?;
            links.push(program.take_link(link)?);
        }
    }
    Ok(links)
}

/// `sys_exit` comes last, so no process is seen moving bytes before its forks are followed.
pub fn hooks(targets: &Targets) -> Vec<&'static str> {
    let mut hooks = Vec::from_iter(targets.own_children.then_some(SIGNAL_HOOK));
    if targets.follows_cgroups() {
        hooks.extend(["cgroup_rmdir", "cgroup_mkdir"]);
    }
    hooks.extend(["sched_process_exit", "sched_process_fork", "sched_process_exec", "sys_exit"]);
    hooks
}

pub fn program<'a>(object: &'a mut Ebpf, name: &str) -> Result<&'a mut BtfTracePoint> {
    Ok(object.program_mut(name).with_context(|| format!("the probes lack {name}"))?.try_into()?)
}

/// Loading the probes is the trial of a kernel. Its features are tried one by one only to explain a failure.
pub fn explain(error: anyhow::Error) -> anyhow::Error {
    log::debug!("{error:#}");
    if let Err(lack) = try_features().and_then(|_| check_btf()) {
        return lack;
    }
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
    fn a_ring_size_is_rounded_up_to_a_power_of_two() {
        let size = |text: &str| text.parse().ok().map(|RingSize(size)| size);
        assert_eq!([size("64MiB"), size("64M"), size("64k")], [Some(1 << 26), Some(1 << 26), Some(1 << 16)]);
        assert_eq!([size("4096"), size("2GiB"), size("big")], [None; 3]);
    }
}
