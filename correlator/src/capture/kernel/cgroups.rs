//! Keeps the kernel's list of watched cgroups true to their paths. A service manager removes a
//! service's cgroup when it stops, and makes another of the same name when it starts again.
//!
//! The probes take up the new group by themselves, if they know its path from the root of the hierarchy.
//! In a container that has only a part of that mounted they do not, and the time until it is found here is a gap.

use std::{
    ffi::OsString,
    fs,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::{self, Path, PathBuf},
};

use anyhow::Result;
use aya::maps::{Array, CgroupArray, HashMap, MapData};
use correlator_ebpf::{MAX_CGROUP_PATH, Remade};
use nix::sys::{
    inotify::{AddWatchFlags, InitFlags, Inotify},
    stat::fstat,
};

use super::{object::Words, targets::Cgroup};

const ROOT_INODE: u64 = 1;

type KernelPath = [u8; MAX_CGROUP_PATH];

pub struct WatchedCgroups {
    map: CgroupArray<MapData>,
    remade: Array<MapData, Words<2>>,
    /// In the order of the map.
    groups: Vec<Group>,
    /// Wakes the reader. Without it, a new group is still found at the next drain.
    creations: Option<Inotify>,
}

struct Group {
    path: PathBuf,
    /// Also its id. The kernel counts these up, and never gives one out again.
    inode: u64,
    /// Where in `remade` the probes put its successors, if they know its path.
    slot: Option<u32>,
}

#[derive(Default)]
pub struct Renewal {
    pub paths: Vec<PathBuf>,
    /// Whether a new group may have been in use before the probes knew of it.
    pub is_late: bool,
}

impl WatchedCgroups {
    pub fn new(
        mut map: CgroupArray<MapData>,
        mut slots: HashMap<MapData, KernelPath, u32>,
        remade: Array<MapData, Words<2>>,
        cgroups: &[Cgroup],
    ) -> Result<Self> {
        let mut groups = Vec::new();
        for (index, cgroup) in (0..).zip(cgroups) {
            map.set(index, cgroup.as_fd(), 0)?;
            let mut slot = None;
            if let Some(path) = kernel_path(cgroup.path()) {
                // Two flags may name one group.
                let first = slots.get(&path, 0).unwrap_or(index);
                slots.insert(path, first, 0)?;
                slot = Some(first);
            }
            groups.push(Group { path: path::absolute(cgroup.path())?, inode: fstat(cgroup)?.st_ino, slot });
        }
        let flags = InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC;
        let creations = if groups.is_empty() { None } else { Inotify::init(flags).ok() };
        let watched = Self { map, remade, groups, creations };
        watched.await_creations();
        Ok(watched)
    }

    /// Readable when a watched group may have been made anew.
    pub fn wakeups(&self) -> Option<BorrowedFd<'_>> {
        self.creations.as_ref().map(AsFd::as_fd)
    }

    /// Takes up each group that has been made anew.
    pub fn renew(&mut self) -> Renewal {
        let events = self.creations.as_ref().and_then(|creations| creations.read_events().ok());
        if events.is_some() {
            self.await_creations();
        }
        let created: Vec<OsString> = events.into_iter().flatten().filter_map(|event| event.name).collect();
        let mut renewal = Renewal::default();
        for (index, group) in (0..).zip(&mut self.groups) {
            // It may have come and gone again.
            renewal.is_late |=
                group.slot.is_none() && group.path.iter().any(|name| created.iter().any(|it| it == name));
            // Any step fails if the group has gone again, and then the next one is awaited.
            if fs::metadata(&group.path).is_ok_and(|found| found.ino() != group.inode)
                && let Ok(cgroup) = Cgroup::open(&group.path)
                && let Ok(status) = fstat(&cgroup)
                && self.map.set(index, cgroup.as_fd(), 0).is_ok()
            {
                group.inode = status.st_ino;
                renewal.paths.push(group.path.clone());
                let taken_up = group.slot.and_then(|slot| self.remade.get(&slot, 0).ok());
                renewal.is_late |=
                    taken_up.is_none_or(|words| bytemuck::must_cast::<_, Remade>(words).id < group.inode);
            }
        }
        renewal
    }

    /// In every ancestor, since a slice or a pod can go and come with its groups.
    fn await_creations(&self) {
        let Some(creations) = &self.creations else { return };
        let ancestors = self.groups.iter().flat_map(|group| group.path.ancestors().skip(1));
        for ancestor in ancestors.filter(|ancestor| Cgroup::open(ancestor).is_ok()) {
            let _ = creations.add_watch(ancestor, AddWatchFlags::IN_CREATE);
        }
    }
}

/// As the kernel writes it, if the root of the hierarchy is mounted.
fn kernel_path(path: &Path) -> Option<KernelPath> {
    let path = path.canonicalize().ok()?;
    let device = fs::metadata(&path).ok()?.dev();
    let is_root =
        |above: &&Path| fs::metadata(above).is_ok_and(|it| (it.dev(), it.ino()) == (device, ROOT_INODE));
    let from_root = Path::new("/").join(path.strip_prefix(path.ancestors().find(is_root)?).ok()?);
    let (text, mut padded) = (from_root.as_os_str().as_bytes(), [0; MAX_CGROUP_PATH]);
    // A path that fills the buffer could be the start of a longer one.
    padded[..MAX_CGROUP_PATH - 2].get_mut(..text.len())?.copy_from_slice(text);
    Some(padded)
}
