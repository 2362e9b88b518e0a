//! Which process has uprobes in which files.

use std::{collections::HashMap, fs::File, sync::mpsc::Sender};

use anyhow::{Result, ensure};
use aya::{maps::MapData, util::KernelVersion};
use nix::sys::resource::{Resource, getrlimit};

use super::{
    files,
    symbols::{FileId, Symbols},
    uprobes::{Link, Uprobes, seccomp_is_fatal},
};
use crate::{capture::clock::monotonic, event::Pid, table::Table};

/// Each link holds a descriptor, and the rest of correlator needs some too.
const SPARE_DESCRIPTORS: usize = 128;
const MAX_LINKS: usize = 4096;
/// An eviction costs only a second look at the file.
const MAX_MAPPINGS: usize = 65_536;

pub type ProbedSince = aya::maps::HashMap<MapData, Pid, u64>;

#[derive(Default)]
struct Attached {
    files: Vec<FileId>,
    links: Vec<Link>,
}

pub struct Attacher {
    uprobes: Uprobes,
    since: ProbedSince,
    symbols: Symbols,
    /// Hashes of the lines of `/proc/PID/maps` that proved to have no OpenSSL.
    barren: Table<u64, ()>,
    hasher: ahash::RandomState,
    processes: HashMap<Pid, Attached>,
    free_links: usize,
    avoids_seccomp: bool,
    remover: Sender<Vec<Link>>,
}

impl Attacher {
    pub fn new(uprobes: Uprobes, since: ProbedSince, remover: Sender<Vec<Link>>) -> Result<Self> {
        let descriptors = getrlimit(Resource::RLIMIT_NOFILE)?.0 as usize;
        Ok(Self {
            uprobes,
            since,
            symbols: Symbols::new(),
            barren: Table::new("mappings", MAX_MAPPINGS),
            hasher: Default::default(),
            processes: HashMap::new(),
            free_links: descriptors.saturating_sub(SPARE_DESCRIPTORS).min(MAX_LINKS),
            avoids_seccomp: KernelVersion::current().is_ok_and(seccomp_is_fatal),
            remover,
        })
    }

    /// Probes every copy of OpenSSL that the process has mapped.
    pub fn scan(&mut self, pid: Pid) {
        for mapping in files::code(&files::maps(pid)) {
            let key = self.hasher.hash_one(mapping.line);
            if self.barren.get(&key).is_none()
                && let Some(file) = mapping.open(pid)
                && !self.probe(pid, &file)
            {
                self.barren.insert(key, ());
            }
        }
    }

    pub fn anticipate(&mut self, pid: Pid) {
        if let Some(file) = files::expected_library(pid) {
            self.probe(pid, &file);
        }
    }

    pub fn forget(&mut self, pid: Pid) {
        if let Some(Attached { links, .. }) = self.processes.remove(&pid) {
            self.free_links += links.len();
            let _ = self.remover.send(links);
        }
    }

    /// Returns whether the file has OpenSSL. After a failure, the process's TLS is reported as unreadable.
    fn probe(&mut self, pid: Pid, file: &File) -> bool {
        self.try_probe(pid, file).unwrap_or_else(|error| {
            log::debug!("no uprobes for pid {pid}: {error:#}");
            true
        })
    }

    fn try_probe(&mut self, pid: Pid, file: &File) -> Result<bool> {
        let (began, id) = (monotonic(), FileId::from(&file.metadata()?));
        let functions = self.symbols.of(id, file);
        // Probes belong to a process and an inode, so they outlast `exec`.
        if functions.is_empty() || self.processes.get(&pid).is_some_and(|it| it.files.contains(&id)) {
            return Ok(!functions.is_empty());
        }
        ensure!(self.free_links >= 2 * functions.len(), "too many processes have them; raise `ulimit -n`");
        ensure!(
            !(self.avoids_seccomp && has_seccomp(pid)?),
            "on this kernel, its seccomp filter would kill it"
        );
        self.since.insert(pid, u64::MAX, 0)?;
        let links = self.uprobes.attach(pid, file, functions)?;
        self.since.insert(pid, monotonic(), 0)?;
        log::debug!("uprobes for pid {pid} took {} µs", (monotonic() - began) / 1000);
        self.free_links -= links.len();
        let attached = self.processes.entry(pid).or_default();
        attached.files.push(id);
        attached.links.extend(links);
        Ok(true)
    }
}

impl Drop for Attacher {
    fn drop(&mut self) {
        let _ = self.remover.send(self.processes.drain().flat_map(|(_, attached)| attached.links).collect());
    }
}

fn has_seccomp(pid: Pid) -> Result<bool> {
    Ok(procfs::process::Process::new(pid as i32)?.status()?.seccomp.is_some_and(|mode| mode != 0))
}
