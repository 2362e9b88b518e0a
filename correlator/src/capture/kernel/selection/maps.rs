//! The probes' side of the selection: what they are told, and their notices of cgroups.

use std::{
    collections::HashSet,
    ffi::OsStr,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::ffi::OsStrExt,
    },
    path::PathBuf,
};

use anyhow::Result;
use aya::{
    Ebpf,
    maps::{Array, HashMap, MapData, RingBuf},
};
use bytemuck::{bytes_of, pod_read_unaligned};
use correlator_ebpf::selection::{CgroupNotice, MAX_PATTERNS, Pattern};

use super::super::object::take_map;

type PatternBytes = [u8; size_of::<Pattern>()];

pub enum Notice {
    /// `path` counts from `root`, and has no slash at its start.
    Made {
        id: u64,
        root: u64,
        path: PathBuf,
    },
    Removed(u64),
}

/// A map that is used as a set.
pub struct Set(HashMap<MapData, u64, u8>);

impl Set {
    pub fn has(&self, member: u64) -> bool {
        self.0.get(&member, 0).is_ok()
    }

    /// Returns whether there was room.
    pub fn add(&mut self, member: u64) -> bool {
        self.0.insert(member, 1, 0).is_ok()
    }

    pub fn remove(&mut self, member: u64) {
        let _ = self.0.remove(&member);
    }

    pub fn members(&self) -> HashSet<u64> {
        self.0.keys().flatten().collect()
    }

    /// What is in both stays throughout. Returns whether there was room.
    pub fn replace(&mut self, members: &HashSet<u64>) -> bool {
        let before = self.members();
        before.difference(members).for_each(|&member| self.remove(member));
        members.difference(&before).all(|&member| self.add(member))
    }
}

pub struct Maps {
    pub watched: Set,
    pub keys: Set,
    pub roots: Set,
    patterns: HashMap<MapData, u32, PatternBytes>,
    notices: RingBuf<MapData>,
    lost_notices: Array<MapData, u64>,
    lost_so_far: u64,
}

impl Maps {
    pub fn take(object: &mut Ebpf) -> Result<Self> {
        Ok(Self {
            watched: Set(take_map(object, "WATCHED")?),
            keys: Set(take_map(object, "CGROUP_KEYS")?),
            roots: Set(take_map(object, "CGROUP_ROOTS")?),
            patterns: take_map(object, "CGROUP_PATTERNS")?,
            notices: take_map(object, "CGROUP_NOTICES")?,
            lost_notices: take_map(object, "LOST_NOTICES")?,
            lost_so_far: 0,
        })
    }

    /// A pattern that stays keeps its slot, so the probes are never without it.
    pub fn replace_patterns(&mut self, mut wanted: Vec<Pattern>) -> Result<()> {
        let mut free = Vec::new();
        for slot in 0..MAX_PATTERNS {
            let present: Option<Pattern> =
                self.patterns.get(&slot, 0).ok().map(|bytes| pod_read_unaligned(&bytes));
            if let Some(index) = wanted.iter().position(|pattern| Some(*pattern) == present) {
                wanted.swap_remove(index);
            } else {
                let _ = self.patterns.remove(&slot);
                free.push(slot);
            }
        }
        for (slot, pattern) in free.into_iter().zip(wanted) {
            self.patterns.insert(slot, PatternBytes::try_from(bytes_of(&pattern))?, 0)?;
        }
        Ok(())
    }

    pub fn next_notice(&mut self) -> Option<Notice> {
        let record = self.notices.next()?;
        let (fixed, path) = record.split_at_checked(size_of::<CgroupNotice>())?;
        let CgroupNotice { id, root, start } = pod_read_unaligned(fixed);
        Some(match path.get(start as usize + 1..) {
            Some(path) if root != 0 => Notice::Made { id, root, path: OsStr::from_bytes(path).into() },
            _ => Notice::Removed(id),
        })
    }

    /// Since this was last asked.
    pub fn has_lost_notices(&mut self) -> bool {
        let lost = self.lost_notices.get(&0, 0).unwrap_or(self.lost_so_far);
        std::mem::replace(&mut self.lost_so_far, lost) != lost
    }

    pub fn wakeups(&self) -> BorrowedFd<'_> {
        self.notices.as_fd()
    }
}
