//! Keeps the kernel's list of watched cgroups true to their paths. A service manager removes a
//! service's cgroup when it stops, and makes another of the same name when it starts again.

use std::{
    fs,
    os::fd::{AsFd, BorrowedFd},
    path::{self, Path, PathBuf},
};

use anyhow::Result;
use aya::maps::{CgroupArray, MapData};
use nix::sys::{
    inotify::{AddWatchFlags, InitFlags, Inotify},
    stat::fstat,
};

use super::Cgroup;

pub struct WatchedCgroups {
    map: CgroupArray<MapData>,
    /// In the order of the map, each with its inode number, which the kernel never gives out again.
    groups: Vec<(PathBuf, u64)>,
    /// Only wakes the reader. Without it, a new group is still found at the next drain.
    creations: Option<Inotify>,
}

impl WatchedCgroups {
    pub fn new(mut map: CgroupArray<MapData>, cgroups: &[Cgroup]) -> Result<Self> {
        let mut groups = Vec::new();
        for (index, cgroup) in (0..).zip(cgroups) {
            map.set(index, cgroup.as_fd(), 0)?;
            groups.push((path::absolute(cgroup.path())?, fstat(cgroup)?.st_ino));
        }
        let flags = InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC;
        let creations = if groups.is_empty() { None } else { Inotify::init(flags).ok() };
        let watched = Self { map, groups, creations };
        watched.await_creations();
        Ok(watched)
    }

    /// Readable when a watched group may have been made anew.
    pub fn wakeups(&self) -> Option<BorrowedFd<'_>> {
        self.creations.as_ref().map(AsFd::as_fd)
    }

    /// Takes up each group that has been made anew, and returns their paths.
    pub fn renew(&mut self) -> Vec<PathBuf> {
        if self.creations.as_ref().is_some_and(|creations| creations.read_events().is_ok()) {
            self.await_creations();
        }
        let mut renewed = Vec::new();
        for (index, (path, inode)) in (0..).zip(&mut self.groups) {
            // Any step fails if the group has gone again, and then the next one is awaited.
            if inode_at(path).is_some_and(|found| found != *inode)
                && let Ok(cgroup) = Cgroup::open(path)
                && let Ok(status) = fstat(&cgroup)
                && self.map.set(index, cgroup.as_fd(), 0).is_ok()
            {
                *inode = status.st_ino;
                renewed.push(path.clone());
            }
        }
        renewed
    }

    /// In every ancestor, since a slice or a pod can go and come with its groups.
    fn await_creations(&self) {
        let Some(creations) = &self.creations else { return };
        let ancestors = self.groups.iter().flat_map(|(path, _)| path.ancestors().skip(1));
        for ancestor in ancestors.filter(|ancestor| Cgroup::open(ancestor).is_ok()) {
            let _ = creations.add_watch(ancestor, AddWatchFlags::IN_CREATE);
        }
    }
}

fn inode_at(path: &Path) -> Option<u64> {
    Some(std::os::unix::fs::MetadataExt::ino(&fs::metadata(path).ok()?))
}
