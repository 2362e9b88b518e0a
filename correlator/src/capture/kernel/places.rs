//! From the cgroup id that the probes report to its path, where no selection knows it. The id is the inode of its
//! directory.

use std::{fs, os::unix::fs::MetadataExt, path::PathBuf};

use procfs::process::Process;

use super::selection::widest_mount;
use correlator_engine::{
    table::{Limit, Table},
    wire::Pid,
};

const MAX_CGROUPS: usize = 4096;
/// A search holds up capture, so it ends after this many directories, however many the host has.
const MAX_SEARCHED: usize = 256;

pub struct Places {
    /// Of cgroup v2.
    mount: Option<PathBuf>,
    /// Those that a search did not find.
    searched: Table<u64, ()>,
}

impl Places {
    pub fn new() -> Self {
        let mount = widest_mount().map(|root| root.directory);
        Self { mount, searched: Table::new(Limit::cache(MAX_CGROUPS)) }
    }

    /// The id of the cgroup that a running process is in.
    pub fn id_of(&self, pid: Pid) -> Option<u64> {
        Some(fs::metadata(self.directory_of(pid)?).ok()?.ino())
    }

    /// `pid` was in it. If that has gone or moved, its `parent` is most often still there.
    pub fn find(&mut self, id: u64, pid: Pid, parent: Pid) -> Option<String> {
        // A later process can still show where it is.
        let limit = if self.searched.get(&id).is_some() { 0 } else { MAX_SEARCHED };
        let mount = self.mount.as_ref()?;
        let all = walkdir::WalkDir::new(mount).into_iter().filter_entry(|entry| entry.file_type().is_dir());
        let searched = all.take(limit).flatten().map(walkdir::DirEntry::into_path);
        let mut candidates =
            [pid, parent].into_iter().filter_map(|pid| self.directory_of(pid)).chain(searched);
        let directory =
            candidates.find(|path| fs::metadata(path).is_ok_and(|directory| directory.ino() == id));
        if directory.is_none() {
            self.searched.insert(id, ());
        }
        Some(format!("/{}", directory?.strip_prefix(mount).ok()?.display()))
    }

    fn directory_of(&self, pid: Pid) -> Option<PathBuf> {
        let cgroup =
            Process::new(pid as i32).ok()?.cgroups().ok()?.0.into_iter().find(|it| it.hierarchy == 0)?;
        Some(self.mount.as_ref()?.join(cgroup.pathname.trim_start_matches('/')))
    }
}
