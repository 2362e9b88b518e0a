//! The cgroups that exist: listed once, and then kept true by the probes' notices.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    fs,
    ops::Bound,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use super::{mounts::Root, rules::Target};
use correlator_engine::{
    table::{Limit, Table},
    wire::{Pid, Place},
};

/// The kernel runs out of memory cgroups at half this.
pub const MAX_GROUPS: usize = 131_072;
/// A brief process's records can be read after its cgroup has gone.
const MAX_REMOVED: usize = 1024;

pub struct Group {
    pub id: u64,
    pub root: u64,
    /// From the root, as the probes have it. That of the root itself is empty.
    pub path: Vec<u8>,
    pub place: Place,
    /// The selector for which it is watched.
    pub target: Option<Target>,
    /// What its container's runtime calls that, once it has been looked up.
    pub container: OnceCell<Option<String>>,
    /// Whether its place has been asked for, so that a change of its names is news.
    pub is_told: bool,
}

pub struct Hierarchy {
    /// By directory, so a group comes before those below it, and they come together.
    pub groups: BTreeMap<PathBuf, Group>,
    directories: HashMap<u64, PathBuf>,
    /// The ids of each pod's groups, by its uid.
    of_pods: HashMap<String, BTreeSet<u64>>,
    removed: Table<u64, Place>,
}

/// What lies below a root now.
#[derive(Default)]
pub struct Listing {
    pub found: Vec<(u64, PathBuf)>,
    pub unreadable: Vec<PathBuf>,
}

impl Hierarchy {
    pub fn new() -> Self {
        let removed = Table::new(Limit::cache(MAX_REMOVED));
        Self { groups: BTreeMap::new(), directories: HashMap::new(), of_pods: HashMap::new(), removed }
    }

    /// Returns whether there was room. The group that had the directory before must have been removed.
    pub fn add(&mut self, id: u64, root: &Root, directory: &Path) -> bool {
        if self.directories.contains_key(&id) {
            return true;
        }
        let Ok(rest) = directory.strip_prefix(&root.directory) else { return true };
        if self.groups.len() >= MAX_GROUPS {
            return false;
        }
        let path = rest.iter().flat_map(|name| [b"/", name.as_bytes()]).flatten().copied().collect();
        let place = Place::new(format!("/{}", rest.display()));
        if let Some(uid) = &place.pod_uid {
            self.of_pods.entry(uid.clone()).or_default().insert(id);
        }
        let group = Group {
            id,
            root: root.id,
            path,
            place,
            target: None,
            container: OnceCell::new(),
            is_told: false,
        };
        self.groups.insert(directory.into(), group);
        self.directories.insert(id, directory.into());
        true
    }

    pub fn remove(&mut self, id: u64) -> Option<Group> {
        let group = self.groups.remove(&self.directories.remove(&id)?)?;
        if let Some(uid) = &group.place.pod_uid
            && self.of_pods.get_mut(uid).is_some_and(|ids| ids.remove(&id) && ids.is_empty())
        {
            self.of_pods.remove(uid);
        }
        self.removed.insert(id, group.place.clone());
        Some(group)
    }

    /// The outermost of a pod's groups.
    pub fn tops_of_pod(&self, uid: &str) -> Vec<PathBuf> {
        let ids = self.of_pods.get(uid).into_iter().flatten();
        let mut tops: Vec<_> = ids.filter_map(|id| self.directories.get(id)).cloned().collect();
        tops.sort();
        tops.dedup_by(|directory, top| directory.starts_with(top));
        tops
    }

    /// For a group that was made and removed under a name that a later one has already.
    pub fn remember(&mut self, id: u64, like: &Path) {
        if let Some(group) = self.groups.get(like) {
            self.removed.insert(id, group.place.clone());
        }
    }

    pub fn directory_of(&self, id: u64) -> Option<&PathBuf> {
        self.directories.get(&id)
    }

    pub fn tell_place(&mut self, id: u64) -> Option<&Place> {
        let Some(group) = self.directories.get(&id).and_then(|it| self.groups.get_mut(it)) else {
            return self.removed.get(&id);
        };
        group.is_told = true;
        Some(&group.place)
    }

    /// The directory, and all below it, with each parent before its children.
    pub fn from(&self, top: &Path) -> Vec<PathBuf> {
        let onwards = self.groups.range::<Path, _>((Bound::Included(top), Bound::Unbounded));
        onwards.map(|(directory, _)| directory).take_while(|it| it.starts_with(top)).cloned().collect()
    }
}

pub fn list(root: &Root) -> Listing {
    let (mut listing, mut waiting) = (Listing::default(), vec![root.directory.clone()]);
    while let Some(directory) = waiting.pop() {
        let Ok(status) = fs::metadata(&directory) else { continue };
        // Most groups have no sub-group, and many files.
        if status.nlink() > 2 {
            match fs::read_dir(&directory) {
                Ok(entries) => waiting.extend(
                    entries
                        .flatten()
                        .filter(|it| it.file_type().is_ok_and(|it| it.is_dir()))
                        .map(|it| it.path()),
                ),
                Err(_) => listing.unreadable.push(directory.clone()),
            }
        }
        listing.found.push((status.ino(), directory));
    }
    listing
}

pub fn members(directory: &Path) -> Vec<Pid> {
    let listed = fs::read_to_string(directory.join("cgroup.procs")).unwrap_or_default();
    // A process of an outer PID namespace is listed as 0.
    listed.lines().filter_map(|pid| pid.parse().ok()).filter(|&pid| pid != 0).collect()
}
