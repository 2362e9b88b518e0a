//! Searches each file for TLS libraries once. A large file gets a thread, so that it delays no other process's probes.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    fs::{File, Metadata},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::fs::MetadataExt,
    },
    sync::{
        Arc,
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::Instant,
};

use anyhow::{Result, ensure};
use nix::sys::eventfd::{EfdFlags, EventFd};

use correlator_engine::{
    table::{Limit, Table},
    wire::Pid,
};
use correlator_runtimes::Library;

/// Up to this size, as for libssl, a search is about as quick as the start of a thread.
const SMALL: u64 = 2 << 20;
const MAX_THREADS: usize = 8;
/// Each holds a descriptor. One that is refused is asked for again when its process next loads code.
const MAX_QUEUED: usize = 256;
/// An eviction costs only a second search.
const MAX_FILES: usize = 16_384;

pub type Libraries = Arc<[Library]>;

/// An inode, and its time of change, since numbers are reused.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileId(u64, u64, i64, i64);

impl From<&Metadata> for FileId {
    fn from(file: &Metadata) -> Self {
        Self(file.dev(), file.ino(), file.ctime(), file.ctime_nsec())
    }
}

pub struct Searches {
    known: Table<FileId, Libraries>,
    /// The processes that wait for each file that is queued or being searched.
    waiting: HashMap<FileId, HashSet<Pid>>,
    queued: VecDeque<(FileId, File)>,
    sender: Sender<(FileId, Libraries)>,
    results: Receiver<(FileId, Libraries)>,
    wakeups: Arc<EventFd>,
}

impl Searches {
    pub fn new() -> Result<Self> {
        let (sender, results) = mpsc::channel();
        Ok(Self {
            known: Table::new(Limit::cache(MAX_FILES)),
            waiting: HashMap::new(),
            queued: VecDeque::new(),
            sender,
            results,
            wakeups: EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?.into(),
        })
    }

    /// A file's libraries, or nothing yet. Then [`Self::finished`] will name the process.
    pub fn of(&mut self, mut file: &File, pid: Option<Pid>) -> Result<Option<(FileId, Libraries)>> {
        let metadata = file.metadata()?;
        let id = FileId::from(&metadata);
        if metadata.len() <= SMALL || self.known.get(&id).is_some() {
            let search = || correlator_runtimes::libraries(&mut file).into();
            return Ok(Some((id, Arc::clone(self.known.touch_or_insert_with(id, search)))));
        }
        if !self.waiting.contains_key(&id) {
            ensure!(self.queued.len() < MAX_QUEUED, "too many files wait to be searched");
            self.queued.push_back((id, file.try_clone()?));
        }
        self.waiting.entry(id).or_default().extend(pid);
        self.start_threads();
        Ok(None)
    }

    pub fn forget(&mut self, pid: Pid) {
        self.waiting.values_mut().for_each(|processes| _ = processes.remove(&pid));
    }

    /// Readable once a search has ended.
    pub fn wakeups(&self) -> BorrowedFd<'_> {
        self.wakeups.as_fd()
    }

    pub fn is_busy(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// The processes whose files have been searched since the last call.
    pub fn finished(&mut self) -> HashSet<Pid> {
        let _ = self.wakeups.read();
        let mut processes = HashSet::new();
        while let Ok((id, libraries)) = self.results.try_recv() {
            self.known.insert(id, libraries);
            processes.extend(self.waiting.remove(&id).unwrap_or_default());
        }
        self.start_threads();
        processes
    }

    fn start_threads(&mut self) {
        while self.waiting.len() - self.queued.len() < MAX_THREADS
            && let Some((id, mut file)) = self.queued.pop_front()
        {
            let (sender, wakeups) = (self.sender.clone(), Arc::clone(&self.wakeups));
            let search = move || {
                let began = Instant::now();
                let _ = sender.send((id, correlator_runtimes::libraries(&mut file).into()));
                let _ = wakeups.write(1);
                log::debug!("the search of inode {} took {} µs", id.1, began.elapsed().as_micros());
            };
            if thread::Builder::new().name("search".into()).spawn(search).is_err() {
                self.waiting.remove(&id);
            }
        }
    }
}
