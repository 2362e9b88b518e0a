//! Which process has uprobes in which files.

use std::{
    collections::HashMap,
    fs::File,
    os::fd::BorrowedFd,
    sync::{
        Arc,
        mpsc::{Sender, SyncSender},
    },
};

use anyhow::{Result, ensure};
use aya::maps::MapData;
use bytemuck::must_cast;
use correlator_ebpf::{Probed, function::RUSTLS};
use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::resource::{Resource, getrlimit},
};

use super::{
    files,
    searches::{FileId, Searches},
    sight::{self, Sight},
    uprobes::{Link, Uprobes},
};
use crate::capture::{clock::monotonic, kernel::object::Words};
use correlator_engine::{
    table::{Limit, Table},
    wire::Pid,
};
use correlator_runtimes::{Access, Library};

const MAX_LINKS: usize = 65_536;
/// An eviction costs only a second look at the file.
const MAX_MAPPINGS: usize = 65_536;

pub type ProbedProcesses = aya::maps::HashMap<MapData, Pid, Words<2>>;

#[derive(Default)]
struct Attached {
    files: Vec<FileId>,
    links: Vec<Link>,
    since: u64,
    has_ciphers: bool,
    /// As it was last told.
    sight: Option<Sight>,
}

pub struct Attacher {
    uprobes: Uprobes,
    probed: ProbedProcesses,
    searches: Searches,
    /// Hashes of the mappings that proved to have no TLS library.
    barren: Table<u64, ()>,
    hasher: ahash::RandomState,
    processes: HashMap<Pid, Attached>,
    /// Each link holds a clone for as long as it holds its descriptor, which is well after it was given up.
    link_count: Arc<()>,
    max_links: usize,
    remover: Sender<Vec<Link>>,
    sights: SyncSender<(Pid, Sight)>,
}

impl Attacher {
    pub fn new(
        uprobes: Uprobes,
        probed: ProbedProcesses,
        remover: Sender<Vec<Link>>,
        sights: SyncSender<(Pid, Sight)>,
    ) -> Result<Self> {
        let descriptors = getrlimit(Resource::RLIMIT_NOFILE)?.0 as usize;
        Ok(Self {
            uprobes,
            probed,
            searches: Searches::new()?,
            barren: Table::new(Limit::cache(MAX_MAPPINGS)),
            hasher: Default::default(),
            processes: HashMap::new(),
            link_count: Arc::default(),
            // The other half is for the outputs, the gate and `/proc`.
            max_links: (descriptors / 2).min(MAX_LINKS),
            remover,
            sights,
        })
    }

    /// Probes every TLS library that the process has mapped, and tells how much can be read.
    pub fn scan(&mut self, pid: Pid) {
        let (maps, mut sight, mut is_complete) = (files::maps(pid), Sight::default(), true);
        for mapping in files::code(&maps) {
            let key = self.hasher.hash_one(mapping.identity());
            if self.barren.get(&key).is_some() {
                continue;
            }
            let Some(file) = mapping.open(pid) else {
                sight.add(mapping.path, Some("the file cannot be opened"));
                continue;
            };
            match self.searches.of(&file, Some(pid)) {
                Ok(Some((_, libraries))) if libraries.is_empty() => self.barren.insert(key, ()),
                Ok(Some((id, libraries))) => {
                    let failure =
                        self.attach(pid, &file, id, &libraries).err().map(|error| format!("{error:#}"));
                    for Library { name, access } in &*libraries {
                        sight.add(name, sight::obstacle(access, pid).or(failure.as_deref()));
                    }
                }
                Ok(None) => is_complete = false,
                Err(error) => sight.add(mapping.path, Some(&format!("{error:#}"))),
            }
        }
        // A process that has gone has no maps.
        if is_complete && !maps.is_empty() {
            let told = &mut self.processes.entry(pid).or_default().sight;
            if told.as_ref() != Some(&sight) && self.sights.try_send((pid, sight.clone())).is_ok() {
                *told = Some(sight);
            }
        }
    }

    pub fn anticipate(&mut self, pid: Pid) {
        if let Some(file) = files::expected_library(pid) {
            self.prepare(pid, &file);
        }
    }

    /// Probes a file that the process may map soon. After a failure, it is tried again then.
    pub fn prepare(&mut self, pid: Pid, file: &File) {
        if let Ok(Some((id, libraries))) = self.searches.of(file, None) {
            let _ = self.attach(pid, file, id, &libraries);
        }
    }

    /// Starts to search a file that some process may map.
    pub fn search(&mut self, file: &File) {
        let _ = self.searches.of(file, None);
    }

    pub fn search_wakeups(&self) -> BorrowedFd<'_> {
        self.searches.wakeups()
    }

    /// Goes on with the processes whose files have been searched by now.
    pub fn finish_searches(&mut self) {
        self.searches.finished().into_iter().for_each(|pid| self.scan(pid));
    }

    pub fn await_searches(&mut self) {
        while self.searches.is_busy() {
            let _ = poll(&mut [PollFd::new(self.search_wakeups(), PollFlags::POLLIN)], PollTimeout::NONE);
            self.finish_searches();
        }
    }

    pub fn forget(&mut self, pid: Pid) {
        self.searches.forget(pid);
        if let Some(Attached { links, .. }) = self.processes.remove(&pid).filter(|it| !it.links.is_empty()) {
            let _ = self.remover.send(links);
        }
    }

    fn attach(&mut self, pid: Pid, file: &File, id: FileId, libraries: &[Library]) -> Result<()> {
        let (began, attached) = (monotonic(), self.processes.entry(pid).or_default());
        // Probes belong to a process and an inode, so they outlast an `exec` by its first thread.
        if libraries.is_empty() || attached.files.contains(&id) {
            return Ok(());
        }
        let probes: Vec<_> = libraries.iter().flat_map(Library::probes).copied().collect();
        attached.has_ciphers |= probes.iter().any(|probe| probe.cookie & RUSTLS != 0)
            || libraries.iter().any(|library| library.access == Access::Agent);
        let has_ciphers = attached.has_ciphers.into();
        let mut publish =
            |since| self.probed.insert(pid, must_cast::<_, Words<2>>(Probed { since, has_ciphers }), 0);
        if !probes.is_empty() {
            let needed = Arc::strong_count(&self.link_count) + self.uprobes.links_for(&probes);
            ensure!(needed <= self.max_links, "too many processes have probes; raise `ulimit -Hn`");
            publish(u64::MAX)?;
            let links =
                self.uprobes.attach(pid, file, &probes).inspect_err(|_| _ = publish(attached.since))?;
            attached
                .links
                .extend(links.into_iter().map(|link| Box::new((link, Arc::clone(&self.link_count))) as Link));
            attached.since = monotonic();
            log::debug!("uprobes for pid {pid} took {} µs", (attached.since - began) / 1000);
        }
        attached.files.push(id);
        Ok(publish(attached.since)?)
    }
}

impl Drop for Attacher {
    fn drop(&mut self) {
        let _ = self.remover.send(self.processes.drain().flat_map(|(_, attached)| attached.links).collect());
    }
}
