//! The probes' map of processes, and in it the trees of `--pid` and of the command. `/proc` is read only for
//! processes that ran before they were targets.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use anyhow::{Context, Result, bail};
use correlator_ebpf::{CHUNK, role};
use nix::{
    errno::Errno,
    sys::signal::{Signal, kill},
};
use procfs::process::{Process, all_processes};

use super::{object::Processes, places::Places, requests::Found};
use crate::capture::clock::monotonic;
use correlator_engine::wire::{Pid, RawProgram};

/// Flags for an update, which must not undo what the probes have just done.
const IF_ABSENT: u64 = 1;
const IF_PRESENT: u64 = 2;

pub struct Trees {
    processes: Processes,
    /// The pids that were given, each with the process that it is a thread of.
    tops: BTreeMap<Pid, Pid>,
    /// correlator's two processes.
    own: BTreeSet<Pid>,
}

impl Trees {
    pub fn new(processes: Processes, observer: Pid) -> Self {
        Self { processes, tops: BTreeMap::new(), own: [observer, std::process::id()].into() }
    }

    /// One that was given before may have ended since.
    pub fn check(&self, pids: &[Pid]) -> Result<()> {
        pids.iter().filter(|pid| !self.tops.contains_key(pid)).try_for_each(|&pid| leader_of(pid).map(drop))
    }

    /// Enters the trees of the pids that are new. A process is entered before its children are looked for, so each
    /// fork is followed by the probes or found by the next round.
    pub fn enrol(&mut self, pids: &[Pid], places: &Places) -> Result<Vec<Found>> {
        let (time, mut found, mut tops) = (monotonic(), Vec::new(), BTreeSet::new());
        for &pid in pids {
            if let (None, Ok(leader)) = (self.tops.get(&pid), leader_of(pid)) {
                self.tops.insert(pid, leader);
                tops.insert(leader);
            }
        }
        descend(tops, self.own.clone(), |pid| {
            let present = self.processes.get(&pid, 0).unwrap_or(0);
            if present & role::TREE != 0 {
                return Ok(());
            }
            // A description made here spares the probes a read of memory that may be swapped out.
            let program = describe(pid, places).filter(|_| present & role::DESCRIBED == 0);
            let role = present | role::TREE | if program.is_some() { role::DESCRIBED } else { 0 };
            found.extend(program.map(|program| Found { time, pid, program }));
            self.processes.insert(pid, role, 0).context("too many processes to follow; use --cgroup")
        })?;
        Ok(found)
    }

    /// Takes out the trees of the pids that are no longer given, and gives their processes.
    pub fn keep_only(&mut self, pids: &[Pid]) -> Result<Vec<Pid>> {
        let dropped: BTreeSet<_> =
            self.tops.extract_if(.., |pid, _| !pids.contains(pid)).map(|it| it.1).collect();
        if dropped.is_empty() {
            return Ok(Vec::new());
        }
        let (mut kept, mut left) = (self.own.clone(), Vec::new());
        descend(self.tops.values().copied().collect(), self.own.clone(), |pid| Ok(_ = kept.insert(pid)))?;
        // An orphan could be of any tree, so it stays while one does.
        let dropped = if self.tops.is_empty() { self.members().collect() } else { dropped };
        descend(dropped, kept, |pid| {
            if let Ok(role) = self.processes.get(&pid, 0) {
                let _ = self.processes.insert(pid, role & !role::TREE, IF_PRESENT);
                left.push(pid);
            }
            Ok(())
        })?;
        Ok(left)
    }

    /// Has the probes tell of its exit, though they find it only at its next system call. Returns whether it is a
    /// process that runs, and not one of ours.
    pub fn follow(&mut self, pid: Pid) -> bool {
        if self.processes.insert(pid, 0, IF_ABSENT).is_ok() && !is_alive(pid) {
            let _ = self.processes.remove(&pid);
            return false;
        }
        !self.own.contains(&pid)
    }

    /// Whether it is a target wherever it runs.
    pub fn is_member(&self, pid: Pid) -> bool {
        self.processes.get(&pid, 0).is_ok_and(|role| role & role::TREE != 0)
    }

    pub fn is_known(&self, pid: Pid) -> bool {
        self.processes.get(&pid, 0).is_ok()
    }

    pub fn has_members(&self) -> bool {
        // One pass can miss both a parent that exits and the child that it leaves.
        (0..2).any(|_| self.members().next().is_some())
    }

    /// The pid and the name of each member.
    pub fn survivors(&self) -> BTreeMap<Pid, String> {
        self.members()
            .filter_map(|pid| Some((pid, Process::new(pid as i32).ok()?.stat().ok()?.comm)))
            .collect()
    }

    pub fn signal_command(&self, pid: Pid, signal: i32) {
        if self.processes.get(&pid, 0).is_ok_and(|role| role & role::COMMAND != 0) {
            // It fails only if the command has become another user's.
            let _ = kill(nix::unistd::Pid::from_raw(pid as i32), Signal::try_from(signal).ok());
        }
    }

    /// Those that still run. An entry can outlast its process, if that exited while being entered.
    fn members(&self) -> impl Iterator<Item = Pid> {
        let entries = self.processes.iter().flatten();
        entries.filter(|&(pid, role)| role & role::TREE != 0 && is_alive(pid)).map(|(pid, _)| pid)
    }
}

/// Visits the processes of `round` and their descendants, a generation at a time, but none that is `known`.
fn descend(
    mut round: BTreeSet<Pid>,
    mut known: BTreeSet<Pid>,
    mut visit: impl FnMut(Pid) -> Result<()>,
) -> Result<()> {
    while !round.is_empty() {
        round.difference(&known).try_for_each(|&pid| visit(pid))?;
        known.extend(&round);
        let stats = all_processes()?.filter_map(|process| process.ok()?.stat().ok());
        let children = stats.filter(|stat| round.contains(&(stat.ppid as Pid))).map(|stat| stat.pid as Pid);
        round = children.filter(|pid| !known.contains(pid)).collect();
    }
    Ok(())
}

pub fn leader_of(pid: Pid) -> Result<Pid> {
    match Process::new(pid as i32).and_then(|process| process.status()) {
        Ok(status) if is_alive(pid) => Ok(status.tgid as Pid),
        _ => bail!("no process has pid {pid}; look it up with `pgrep`"),
    }
}

fn is_alive(pid: Pid) -> bool {
    match Process::new(pid as i32).and_then(|process| process.stat()) {
        // A leader that has exited is a zombie while its other threads run on.
        Ok(stat) => stat.state != 'Z' || stat.num_threads > 1,
        // Reading `/proc` also fails for want of a descriptor. This takes none, and sends no signal.
        Err(_) => kill(nix::unistd::Pid::from_raw(pid as i32), None) != Err(Errno::ESRCH),
    }
}

fn describe(pid: Pid, places: &Places) -> Option<RawProgram> {
    let stat = Process::new(pid as i32).ok()?.stat().ok()?;
    let mut arguments = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    arguments.truncate(CHUNK);
    let mut program = RawProgram {
        name: stat.comm,
        parent: stat.ppid as Pid,
        cgroup: places.id_of(pid).unwrap_or_default(),
        arguments,
        complete: true,
        ..RawProgram::default()
    };
    for variable in fs::read(format!("/proc/{pid}/environ")).ok()?.split(|&byte| byte == 0) {
        program.note_variable(variable);
    }
    Some(program)
}
