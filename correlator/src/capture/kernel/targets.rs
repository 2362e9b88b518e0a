//! Whom to observe. `/proc` is read once, for processes that ran before the probes did.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs::{self, File},
    os::fd::{AsFd, AsRawFd, BorrowedFd},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use correlator_ebpf::{CHUNK, MAX_CGROUPS, role};
use nix::{
    errno::Errno,
    sys::{
        signal::kill,
        statfs::{CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, fstatfs},
    },
};
use procfs::process::{Process, all_processes};

use super::object::Processes;
use correlator_engine::wire::{Pid, RawProgram};

/// An open directory of the cgroup v2 hierarchy.
pub struct Cgroup(File, PathBuf);

impl Cgroup {
    pub fn open(path: &Path) -> Result<Self> {
        const REMEDY: &str = "give a directory under the mount that `findmnt -t cgroup2` shows";
        let shown = path.display();
        let directory =
            File::open(path).map_err(|cause| anyhow::anyhow!("cannot open {shown}: {cause}; {REMEDY}"))?;
        let kind = fstatfs(&directory)?.filesystem_type();
        ensure!(
            kind != CGROUP_SUPER_MAGIC,
            "{shown} is a cgroup v1 path, and only v2 can be watched; {REMEDY}"
        );
        ensure!(
            kind == CGROUP2_SUPER_MAGIC && path.is_dir(),
            "{shown} is not a cgroup v2 directory; {REMEDY}"
        );
        Ok(Self(directory, path.into()))
    }

    pub fn path(&self) -> &Path {
        &self.1
    }
}

impl AsFd for Cgroup {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub struct Targets {
    pub own_children: bool,
    /// The command line that we are about to run.
    pub command: Vec<OsString>,
    pub(super) cgroups: Vec<Cgroup>,
    pids: BTreeSet<Pid>,
}

impl Targets {
    /// Whatever correlator itself starts.
    pub fn own_children() -> Self {
        Self { own_children: true, command: Vec::new(), cgroups: Vec::new(), pids: BTreeSet::new() }
    }

    pub fn running(pids: &[Pid], cgroups: Vec<Cgroup>) -> Result<Self> {
        ensure!(cgroups.len() <= MAX_CGROUPS as usize, "more than {MAX_CGROUPS} cgroups; watch their parent");
        let leader = |&pid: &Pid| match Process::new(pid as i32).and_then(|process| process.status()) {
            Ok(status) if is_alive(pid) => Ok(status.tgid as Pid),
            _ => bail!("no process has pid {pid}; look it up with `pgrep`"),
        };
        Ok(Self {
            own_children: false,
            command: Vec::new(),
            cgroups,
            pids: pids.iter().map(leader).collect::<Result<_>>()?,
        })
    }

    /// The processes now in the watched cgroups. The probes find each only at its next system call.
    pub(super) fn cgroup_members(&self) -> Vec<Pid> {
        let own = |cgroup: &Cgroup| PathBuf::from(format!("/proc/self/fd/{}", cgroup.0.as_raw_fd()));
        let (mut directories, mut members): (Vec<_>, Vec<Pid>) =
            (self.cgroups.iter().map(own).collect(), vec![]);
        while let Some(directory) = directories.pop() {
            let listed = fs::read_to_string(directory.join("cgroup.procs")).unwrap_or_default();
            members.extend(listed.lines().filter_map(|pid| pid.parse::<Pid>().ok()));
            let entries = fs::read_dir(directory).into_iter().flatten().flatten();
            directories
                .extend(entries.filter(|it| it.file_type().is_ok_and(|it| it.is_dir())).map(|it| it.path()));
        }
        members.retain(|&pid| pid != std::process::id());
        members
    }

    /// Enters the `--pid` trees into the kernel's map. A process is entered before its children are
    /// looked for, so each fork is followed by the probes or found by the next round.
    pub(super) fn enrol(
        &self,
        processes: &mut Processes,
        mut found: impl FnMut(Pid, RawProgram),
    ) -> Result<()> {
        let mut known = BTreeSet::from([std::process::id()]);
        let mut round = self.pids.clone();
        while !round.is_empty() {
            for &pid in round.difference(&known) {
                // A description made here spares the probes a read of memory that may be swapped out.
                let program = describe(pid);
                let role = if program.is_some() { role::TREE | role::DESCRIBED } else { role::TREE };
                if processes.get(&pid, 0).is_ok_and(|role| role & role::TREE != 0) {
                    continue;
                }
                processes.insert(pid, role, 0).context("too many processes to follow; use --cgroup")?;
                if let Some(program) = program {
                    found(pid, program);
                }
            }
            known.extend(&round);
            let stats = all_processes()?.filter_map(|process| process.ok()?.stat().ok());
            let children =
                stats.filter(|stat| round.contains(&(stat.ppid as Pid))).map(|stat| stat.pid as Pid);
            round = children.filter(|pid| !known.contains(pid)).collect();
        }
        Ok(())
    }
}

/// The processes of the trees that still run. An entry can outlast its process, if that exited while being entered.
pub fn tree_members(processes: &Processes) -> impl Iterator<Item = Pid> {
    processes
        .iter()
        .flatten()
        .filter(|&(pid, role)| role & role::TREE != 0 && is_alive(pid))
        .map(|(pid, _)| pid)
}

fn is_alive(pid: Pid) -> bool {
    match Process::new(pid as i32).and_then(|process| process.stat()) {
        // A leader that has exited is a zombie while its other threads run on.
        Ok(stat) => stat.state != 'Z' || stat.num_threads > 1,
        // Reading `/proc` also fails for want of a descriptor. This takes none, and sends no signal.
        Err(_) => kill(nix::unistd::Pid::from_raw(pid as i32), None) != Err(Errno::ESRCH),
    }
}

pub fn name_of(pid: Pid) -> Option<String> {
    Some(Process::new(pid as i32).ok()?.stat().ok()?.comm)
}

fn describe(pid: Pid) -> Option<RawProgram> {
    let stat = Process::new(pid as i32).ok()?.stat().ok()?;
    let mut arguments = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    arguments.truncate(CHUNK);
    let mut program = RawProgram {
        name: stat.comm,
        parent: stat.ppid as Pid,
        arguments,
        complete: true,
        ..RawProgram::default()
    };
    for variable in fs::read(format!("/proc/{pid}/environ")).ok()?.split(|&byte| byte == 0) {
        program.note_variable(variable);
    }
    Some(program)
}
