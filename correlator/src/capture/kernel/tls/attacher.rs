//! Which process has uprobes in which files.

use std::{
    collections::HashMap,
    fs::File,
    sync::{Arc, mpsc::Sender},
};

use anyhow::{Result, ensure};
use aya::maps::MapData;
use nix::sys::resource::{Resource, getrlimit};

use super::{
    files,
    symbols::{FileId, Symbols},
    uprobes::{Link, Uprobes},
};
use crate::capture::clock::monotonic;
use correlator_engine::{
    table::{Limit, Table},
    wire::Pid,
};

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
    /// Each link holds a clone for as long as it holds its descriptor, which is well after it was given up.
    link_count: Arc<()>,
    max_links: usize,
    remover: Sender<Vec<Link>>,
}

impl Attacher {
    pub fn new(uprobes: Uprobes, since: ProbedSince, remover: Sender<Vec<Link>>) -> Result<Self> {
        let descriptors = getrlimit(Resource::RLIMIT_NOFILE)?.0 as usize;
        Ok(Self {
            uprobes,
            since,
            symbols: Symbols::new(),
            barren: Table::new(Limit::cache(MAX_MAPPINGS)),
            hasher: Default::default(),
            processes: HashMap::new(),
            link_count: Arc::default(),
            // The other half is for the outputs, the gate and `/proc`.
            max_links: (descriptors / 2).min(MAX_LINKS),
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
        // Probes belong to a process and an inode, so they outlast an `exec` by its first thread.
        if functions.is_empty() || self.processes.get(&pid).is_some_and(|it| it.files.contains(&id)) {
            return Ok(!functions.is_empty());
        }
        let needed = Arc::strong_count(&self.link_count) + 2 * functions.len();
        ensure!(needed <= self.max_links, "too many processes have them; raise `ulimit -Hn`");
        self.since.insert(pid, u64::MAX, 0)?;
        let links = self.uprobes.attach(pid, file, functions)?;
        self.since.insert(pid, monotonic(), 0)?;
        log::debug!("uprobes for pid {pid} took {} µs", (monotonic() - began) / 1000);
        let attached = self.processes.entry(pid).or_default();
        attached.files.push(id);
        attached
            .links
            .extend(links.into_iter().map(|link| Box::new((link, Arc::clone(&self.link_count))) as Link));
        Ok(true)
    }
}

impl Drop for Attacher {
    fn drop(&mut self) {
        let _ = self.remover.send(self.processes.drain().flat_map(|(_, attached)| attached.links).collect());
    }
}
