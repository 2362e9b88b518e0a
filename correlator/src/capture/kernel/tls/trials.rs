//! How this kernel's uprobes behave. It is tried, since vendors backport features, faults and fixes alike.
#![expect(unsafe_code, reason = "a trial forks, and installs a seccomp filter")]

use std::{
    hint::black_box,
    io::{self, Read, Write},
    os::{fd::OwnedFd, unix::net::UnixStream},
    sync::OnceLock,
};

use anyhow::{Context, Result, bail};
use nix::{
    errno::Errno,
    libc::{self, BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter},
    sys::{prctl, wait::waitpid},
    unistd::{ForkResult, fork},
};
use procfs::process::Process;

use super::multi;
use crate::capture::kernel::call::load_trial;
use correlator_engine::wire::Pid;
use correlator_runtimes::Probe;

const FATAL: &str = "on this kernel, a return probe can make a seccomp filter kill its process; update the \
                     kernel (Linux 6.12.14 and 6.13.3 have the fix)";
const UNTRIED: &str = "it could not be tried whether return probes are safe on this kernel; set \
                       CORRELATOR_LOG=debug to see why";

#[derive(Clone, Copy, Debug, Default)]
pub struct UprobeSupport {
    /// Links that hold many uprobes, and run them for every thread of a process.
    pub has_multi_links: bool,
    /// Why this kernel gets no uprobes, and the remedy.
    pub harm: Option<&'static str>,
}

/// The first call makes the trials. It needs the privilege to load probes, and must come before any is live,
/// or they would take the trial's child for a target.
pub fn uprobe_support() -> UprobeSupport {
    static TRIED: OnceLock<UprobeSupport> = OnceLock::new();
    *TRIED.get_or_init(|| {
        let support = load_trial(&[]).map(|program| try_uprobes(&program)).unwrap_or_default();
        log::debug!("{support:?}");
        support
    })
}

pub fn harm_of_uprobes() -> Option<&'static str> {
    uprobe_support().harm
}

fn try_uprobes(program: &OwnedFd) -> UprobeSupport {
    let refusal = |pid| {
        let error = multi::attach(program, "/", pid, &[Probe { offset: 0, cookie: 0 }], false).err()?;
        error.downcast_ref::<io::Error>()?.raw_os_error()
    };
    // Only a kernel that knows such links goes on to find that the path is no regular file. One that does not
    // is also from before the system call that does the harm.
    if refusal(std::process::id()) != Some(libc::EBADF) {
        return UprobeSupport::default();
    }
    let harm = match survives_a_return_probe(program) {
        Ok(survives) => (!survives).then_some(FATAL),
        Err(error) => {
            log::debug!("the trial of a return probe failed: {error:#}");
            Some(UNTRIED)
        }
    };
    // At first, links ran for a process's first thread alone. The fix for that also refuses a negative pid.
    UprobeSupport { has_multi_links: refusal(Pid::MAX) == Some(libc::EINVAL), harm }
}

/// Some kernels return from a probed function through a new system call, and let a seccomp filter that does
/// not know it kill the process. Any process can install one at any time, so a child of ours takes the risk.
fn survives_a_return_probe(program: &OwnedFd) -> Result<bool> {
    let probe = Probe { offset: offset_in_executable(probed as *const ())?, cookie: 0 };
    let (mut ours, theirs) = UnixStream::pair()?;
    // SAFETY: the child only makes system calls, and then exits.
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        drop(ours);
        return_under_seccomp(theirs)
    };
    drop(theirs);
    let link = multi::attach(program, "/proc/self/exe", child.as_raw() as Pid, &[probe], true);
    let mut answer = Vec::new();
    let asked = ours.write_all(&[0]).and_then(|()| ours.read_to_end(&mut answer));
    let _ = waitpid(child, None);
    // Removing the link is tens of milliseconds of waiting. A thread for that would outlive the drop of privilege.
    drop((link?, asked?));
    match answer.first().map(|&errno| Errno::from_raw(errno.into())) {
        None => Ok(false),
        // The second is from a kernel without seccomp.
        Some(Errno::UnknownErrno | Errno::EINVAL) => Ok(true),
        Some(errno) => bail!("cannot install a seccomp filter: {errno}"),
    }
}

/// If it lives, it answers with the error number of installing the filter, or zero.
fn return_under_seccomp(mut parent: UnixStream) -> ! {
    let step = |code: u32, k: u32, jt: u8| sock_filter { code: code as u16, jt, jf: 0, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, libc::SYS_write as u32, 2),
        step(BPF_JMP | BPF_JEQ, libc::SYS_exit_group as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_KILL_PROCESS, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let _ = parent.read(&mut [0]);
    // Its death is to leave no core file.
    let _ = prctl::set_dumpable(false);
    let _ = prctl::set_no_new_privs();
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: `filter` points to its steps.
    let installed = Errno::result(unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const filter) });
    black_box(probed as fn(u8) -> u8)(0);
    let _ = nix::unistd::write(&parent, &[installed.err().map_or(0, |errno| errno as u8)]);
    // SAFETY: it takes no pointer.
    unsafe { libc::_exit(0) }
}

fn probed(value: u8) -> u8 {
    black_box(value)
}

pub fn offset_in_executable(function: *const ()) -> Result<u64> {
    let (address, mut maps) = (function as u64, Process::myself()?.maps()?.into_iter());
    let code =
        maps.find(|map| (map.address.0..map.address.1).contains(&address)).context("no code is mapped")?;
    Ok(address - code.address.0 + code.offset)
}
