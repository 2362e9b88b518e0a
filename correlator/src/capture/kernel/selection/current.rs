//! Keeps the probes' list of watched cgroups true to the selectors, the hierarchy and the pods.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    os::fd::BorrowedFd,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail};

use super::{
    changes::{Changes, Overflow, Standing},
    cluster::Cluster,
    hierarchy::{self, Group, Hierarchy, Listing},
    maps::{Maps, Notice},
    mounts::Root,
    review::{Verdict, review},
    rules::{Rules, Target, keys_of},
    selectors::Selectors,
};
use correlator_engine::wire::{Pid, Place};

/// The start waits so long for the API server, and then goes on without it.
const PATIENCE: Duration = Duration::from_secs(5);
/// So many selectors that name nothing yet are told by name.
const MAX_TOLD_WAITING: usize = 10;

pub struct Selection {
    pub changes: Changes,
    /// Whether each process is a target now, if that has changed while it ran.
    pub moved: BTreeMap<Pid, bool>,
    rules: Rules,
    /// Absent for `doctor`, which only looks.
    maps: Option<Maps>,
    hierarchy: Hierarchy,
    cluster: Option<Cluster>,
    /// How many cgroups each target has.
    counts: HashMap<Target, u64>,
    has_told_of_nameless: bool,
}

/// What these selectors would watch now.
pub fn survey(selectors: &Selectors) -> Result<(Standing, Vec<String>)> {
    let selection = Selection::start(None, selectors)?;
    Ok((selection.standing(), selection.changes.warnings))
}

impl Selection {
    /// The probes' hooks on cgroups must be live, so that none is made unseen during the listing.
    pub fn start(maps: Option<Maps>, selectors: &Selectors) -> Result<Self> {
        let mut selection = Self {
            changes: Changes::default(),
            moved: BTreeMap::new(),
            rules: Rules::default(),
            maps,
            hierarchy: Hierarchy::new(),
            cluster: None,
            counts: HashMap::new(),
            has_told_of_nameless: false,
        };
        selection.select(selectors, PATIENCE)?;
        Ok(selection)
    }

    /// What both the old and the new selectors name is watched throughout. After an error the old ones stand.
    pub fn replace(&mut self, selectors: &Selectors) -> Result<()> {
        self.select(selectors, Duration::ZERO)
    }

    fn select(&mut self, selectors: &Selectors, patience: Duration) -> Result<()> {
        let rules = Rules::new(selectors)?;
        if rules.roots.len() > 1 {
            refuse_nested(&rules.roots)?;
        }
        if !rules.selects_pods() {
            self.cluster = None;
        } else if self.cluster.is_none() {
            let cluster = self.cluster.insert(Cluster::start(selectors.node.as_deref())?);
            cluster.await_list(patience, &mut self.changes);
        }
        let known: HashSet<_> = std::mem::replace(&mut self.rules, rules).targets.into_iter().collect();
        if let Some(maps) = &mut self.maps {
            let pods = self.cluster.iter().flat_map(|cluster| &cluster.pods);
            let pods = pods.filter(|(_, pod)| self.rules.of_whole_pod(pod).is_some()).map(|(key, _)| key);
            maps.keys.replace(&self.rules.keys.keys().chain(pods).copied().collect());
            maps.replace_patterns(self.rules.patterns.iter().map(|(pattern, _)| *pattern).collect())?;
            maps.roots.replace(&self.rules.roots.iter().map(|root| root.id).collect());
        }
        self.list_again();
        let waiting =
            self.rules.targets.iter().filter(|it| !known.contains(*it) && !self.counts.contains_key(*it));
        let waiting: Vec<_> = waiting.collect();
        for target in waiting.iter().take(MAX_TOLD_WAITING) {
            self.changes.say(format!("waiting for {target}"));
        }
        if waiting.len() > MAX_TOLD_WAITING {
            self.changes.say(format!("waiting for {} more targets", waiting.len() - MAX_TOLD_WAITING));
        }
        Ok(())
    }

    /// Readable when there is something to catch up with.
    pub fn wakeups(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.maps.iter().map(Maps::wakeups).chain(self.cluster.iter().map(Cluster::wakeups))
    }

    pub fn catch_up(&mut self) {
        let changed = self.cluster.as_mut().map(|cluster| cluster.catch_up(&mut self.changes));
        changed.into_iter().flatten().for_each(|key| self.review_pod(key));
        while let Some(notice) = self.maps.as_mut().and_then(Maps::next_notice) {
            match notice {
                Notice::Made { id, root, path } => self.add_new(id, root, &path),
                Notice::Removed(id) => self.remove(id),
            }
        }
        if self.maps.as_mut().is_some_and(Maps::has_lost_notices) {
            self.list_again();
        }
    }

    /// From now on, a change of its names is among the changes.
    pub fn place(&mut self, id: u64) -> Option<&Place> {
        self.hierarchy.tell_place(id)
    }

    /// The processes now in the watched cgroups.
    pub fn members(&self) -> Vec<Pid> {
        let watched = self.hierarchy.groups.iter().filter(|(_, group)| group.target.is_some());
        watched.flat_map(|(directory, _)| hierarchy::members(directory)).collect()
    }

    pub fn standing(&self) -> Standing {
        let count = |target: &Target| (target.to_string(), self.counts.get(target).copied().unwrap_or(0));
        Standing {
            watched: self.rules.targets.iter().map(count).collect::<BTreeMap<_, _>>(),
            is_connected: self.cluster.as_ref().map(Cluster::is_connected),
            awaits_pods: self.cluster.as_ref().is_some_and(|cluster| !cluster.is_listed),
        }
    }

    fn list_again(&mut self) {
        // Taken first, since the probes go on adding groups that the listing may not have.
        let mut gone = self.maps.as_ref().map(|maps| maps.watched.members()).unwrap_or_default();
        gone.extend(self.hierarchy.groups.values().map(|group| group.id));
        let listings: Vec<_> =
            self.rules.roots.iter().map(|root| (root.clone(), hierarchy::list(root))).collect();
        for (id, _) in listings.iter().flat_map(|(_, listing)| &listing.found) {
            gone.remove(id);
        }
        // Those that were counted from another root are entered anew, and stay watched meanwhile.
        let is_rerooted = |group: &&Group| listings.iter().all(|(root, _)| root.id != group.root);
        let rerooted: Vec<_> = self.hierarchy.groups.values().filter(is_rerooted).map(|it| it.id).collect();
        for id in gone {
            let members = self.hierarchy.directory_of(id).map(|it| hierarchy::members(it));
            if rerooted.contains(&id) {
                self.moved.extend(members.into_iter().flatten().map(|pid| (pid, false)));
            }
            self.remove(id);
        }
        for group in rerooted.into_iter().filter_map(|id| self.hierarchy.remove(id)) {
            recount(&mut self.counts, group.target.as_ref(), None);
        }
        for (root, Listing { found, unreadable }) in listings {
            found.iter().for_each(|(id, directory)| self.add(*id, &root, directory));
            self.review_from(&root.directory);
            let is_watched =
                |it: &&PathBuf| self.hierarchy.groups.get(*it).is_some_and(|it| it.target.is_some());
            for directory in unreadable.iter().filter(is_watched) {
                let directory = directory.display();
                self.changes.warn(format!("cannot list {directory}, so only its new sub-groups are watched"));
            }
        }
    }

    fn add_new(&mut self, id: u64, root: u64, path: &Path) {
        let Some(root) = self.rules.roots.iter().find(|known| known.id == root).cloned() else {
            return self.remove(id);
        };
        let directory = root.directory.join(path);
        // A listing has overtaken the notice. The kernel counts ids up.
        if self.hierarchy.groups.get(&directory).is_some_and(|present| present.id > id) {
            return self.hierarchy.remember(id, &directory);
        }
        self.add(id, &root, &directory);
        self.review_from(&directory);
    }

    fn add(&mut self, id: u64, root: &Root, directory: &Path) {
        if let Some(former) = self.hierarchy.groups.get(directory).map(|it| it.id).filter(|it| *it != id) {
            self.remove(former);
        }
        if !self.hierarchy.add(id, root, directory) {
            self.changes.overflow(Overflow::Cgroups);
        }
    }

    fn remove(&mut self, id: u64) {
        self.maps.iter_mut().for_each(|maps| maps.watched.remove(id));
        let Some(group) = self.hierarchy.remove(id) else { return };
        recount(&mut self.counts, group.target.as_ref(), None);
        if group.is_told {
            self.changes.places.insert(id, None);
        }
        let pod = keys_of(0, &group.path).pod;
        if self.cluster.as_ref().is_some_and(|cluster| cluster.deleted.contains(&pod)) {
            self.review_pod(pod);
        }
    }

    fn review_pod(&mut self, key: u64) {
        let Some(cluster) = &mut self.cluster else { return };
        let tops = cluster.pods.get(&key).map(|pod| self.hierarchy.tops_of_pod(&pod.uid)).unwrap_or_default();
        if tops.is_empty() && cluster.deleted.remove(&key) {
            cluster.pods.remove(&key);
        }
        let is_selected = cluster.pods.get(&key).is_some_and(|pod| self.rules.of_whole_pod(pod).is_some());
        match &mut self.maps {
            Some(maps) if !is_selected => maps.keys.remove(key),
            Some(maps) => _ = maps.keys.add(key),
            None => {}
        }
        tops.iter().for_each(|top| self.review_from(top));
    }

    fn review_from(&mut self, top: &Path) {
        self.hierarchy.from(top).iter().for_each(|directory| self.review(directory));
    }

    fn review(&mut self, directory: &Path) {
        let groups = &mut self.hierarchy.groups;
        let inherited = directory.parent().and_then(|parent| groups.get(parent)?.target.clone());
        let (Some(group), no_pods) = (groups.get_mut(directory), HashMap::new()) else { return };
        let pods = self.cluster.as_ref().map_or(&no_pods, |cluster| &cluster.pods);
        let Verdict { target, names, lacks_container_name } = review(group, inherited, &self.rules, pods);
        if let Some(maps) = &mut self.maps {
            // The probes may have decided otherwise, by selectors that have changed since.
            if target.is_none() {
                maps.watched.remove(group.id);
            } else if maps.watched.has(group.id) {
                // Its processes have been followed all along.
            } else if maps.watched.add(group.id) {
                self.moved.extend(hierarchy::members(directory).into_iter().map(|pid| (pid, true)));
            } else {
                self.changes.overflow(Overflow::WatchedCgroups);
            }
        }
        if group.target.is_some() && target.is_none() {
            self.moved.extend(hierarchy::members(directory).into_iter().map(|pid| (pid, false)));
        }
        recount(&mut self.counts, group.target.as_ref(), target.as_ref());
        // What is reported of a group that was released keeps its names.
        if target.is_some() && group.place.names.replace(names.clone()) != names && group.is_told {
            self.changes.places.insert(group.id, Some(names));
        }
        group.target = target;
        if lacks_container_name && !std::mem::replace(&mut self.has_told_of_nameless, true) {
            self.changes.warn(format!(
                "no runtime's files name the container in {}; such a container is selected late or not at all",
                directory.display()
            ));
        }
    }
}

fn recount(counts: &mut HashMap<Target, u64>, before: Option<&Target>, after: Option<&Target>) {
    if let Some(target) = after {
        *counts.entry(target.clone()).or_default() += 1;
    }
    if let Some((target, count)) = before.and_then(|target| Some((target, counts.get_mut(target)?))) {
        *count -= 1;
        if *count == 0 {
            counts.remove(target);
        }
    }
}

/// The probes count a path from the nearest root above it, so one root would hide what is named under the other.
fn refuse_nested(roots: &[Root]) -> Result<()> {
    for outer in roots {
        let ids: HashSet<_> = hierarchy::list(outer).found.into_iter().map(|(id, _)| id).collect();
        if let Some(inner) = roots.iter().find(|inner| inner.id != outer.id && ids.contains(&inner.id)) {
            let (inner, outer) = (inner.directory.display(), outer.directory.display());
            bail!("{inner} is a part of what {outer} shows; give all cgroups under {outer}");
        }
    }
    Ok(())
}
