//! From the cgroup id that the probes report to its path. The id is the inode of its directory.

use std::{fs, os::unix::fs::MetadataExt, path::PathBuf, rc::Rc};

use procfs::process::Process;

use correlator_engine::{
    table::{Limit, Table},
    wire::{Pid, Place},
};

const MAX_CGROUPS: usize = 4096;
/// A search holds up capture, so it ends after this many directories, however many the host has.
const MAX_SEARCHED: usize = 256;

pub struct Places {
    /// Of cgroup v2.
    mount: Option<PathBuf>,
    known: Table<u64, Option<Rc<Place>>>,
}

impl Places {
    pub fn new() -> Self {
        let mounts = Process::myself().and_then(|own| own.mountinfo()).into_iter().flatten();
        let mount =
            mounts.into_iter().find(|mount| mount.fs_type == "cgroup2").map(|mount| mount.mount_point);
        Self { mount, known: Table::new(Limit::cache(MAX_CGROUPS)) }
    }

    /// The id of the cgroup that a running process is in.
    pub fn id_of(&self, pid: Pid) -> Option<u64> {
        Some(fs::metadata(self.directory_of(pid)?).ok()?.ino())
    }

    /// `pid` was in it. If that has gone or moved, its `parent` is most often still there.
    pub fn find(&mut self, id: u64, pid: Pid, parent: Pid) -> Option<Rc<Place>> {
        let limit = match self.known.touch(&id) {
            Some(Some(place)) => return Some(place.clone()),
            // A later process can still show where it is.
            Some(None) => 0,
            None => MAX_SEARCHED,
        };
        let mount = self.mount.as_ref()?;
        let all = walkdir::WalkDir::new(mount).into_iter().filter_entry(|entry| entry.file_type().is_dir());
        let searched = all.take(limit).flatten().map(walkdir::DirEntry::into_path);
        let mut candidates =
            [pid, parent].into_iter().filter_map(|pid| self.directory_of(pid)).chain(searched);
        let directory =
            candidates.find(|path| fs::metadata(path).is_ok_and(|directory| directory.ino() == id));
        let place = directory.and_then(|path| {
            Some(Place::new(format!("/{}", path.strip_prefix(mount).ok()?.display())).into())
        });
        self.known.insert(id, place.clone());
        place
    }

    fn directory_of(&self, pid: Pid) -> Option<PathBuf> {
        let cgroup =
            Process::new(pid as i32).ok()?.cgroups().ok()?.0.into_iter().find(|it| it.hierarchy == 0)?;
        Some(self.mount.as_ref()?.join(cgroup.pathname.trim_start_matches('/')))
    }
}
