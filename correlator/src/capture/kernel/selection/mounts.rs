//! Where the cgroup v2 hierarchy is mounted. A path counts from its mount, which in a container may be only a part.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use nix::sys::statfs::{CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, statfs};
use procfs::process::Process;

const REMEDY: &str = "give a directory under the mount that `findmnt -t cgroup2` shows";
const WHOLE_HIERARCHY: u64 = 1;

#[derive(Clone, PartialEq)]
pub struct Root {
    /// A cgroup's id is the inode of its directory.
    pub id: u64,
    pub directory: PathBuf,
}

/// The mount that shows the most.
pub fn widest() -> Option<Root> {
    let mounts = Process::myself().ok()?.mountinfo().ok()?;
    let directories = mounts.into_iter().filter(|it| it.fs_type == "cgroup2").map(|it| it.mount_point);
    let roots = directories.filter_map(|directory| Some(Root { id: id_of(&directory)?, directory }));
    // A parent is older than its children.
    roots.min_by_key(|root| root.id)
}

/// Where units, containers and pods are looked for. A node that is itself a container, as with kind, has only a part of
/// the hierarchy. A part with no sub-group is correlator's own container, where it would wait in vain.
pub fn of_node() -> Result<Root> {
    let has_groups = |root: &Root| fs::metadata(&root.directory).is_ok_and(|status| status.nlink() > 2);
    widest().filter(|root| root.id == WHOLE_HIERARCHY || has_groups(root)).context(
        "units, containers and pods are found in the host's cgroup v2 hierarchy, which is not mounted; in a \
         container, mount the host's /sys/fs/cgroup",
    )
}

/// The mount of a path that need not exist, and the rest of the path, as in `/system.slice`.
pub fn split(path: &Path) -> Result<(Root, PathBuf)> {
    let (shown, path) = (path.display(), path::absolute(path)?);
    let existing = path.ancestors().find_map(|above| Some((above, above.canonicalize().ok()?)));
    let (given, real) = existing.with_context(|| format!("cannot open {shown}; {REMEDY}"))?;
    let kind = statfs(&real)?.filesystem_type();
    ensure!(kind != CGROUP_SUPER_MAGIC, "{shown} is a cgroup v1 path, and only v2 can be watched; {REMEDY}");
    let missing = path.strip_prefix(given)?;
    let is_directory = real.is_dir() && missing.iter().all(|name| name != "..");
    ensure!(kind == CGROUP2_SUPER_MAGIC && is_directory, "{shown} is not a cgroup v2 directory; {REMEDY}");
    let directory = real.ancestors().take_while(|above| id_of(above).is_some()).last().unwrap_or(&real);
    let rest = Path::new("/").join(real.strip_prefix(directory)?).join(missing).components().collect();
    Ok((Root { id: fs::metadata(directory)?.ino(), directory: directory.into() }, rest))
}

fn id_of(directory: &Path) -> Option<u64> {
    let is_cgroup = statfs(directory).ok()?.filesystem_type() == CGROUP2_SUPER_MAGIC;
    is_cgroup.then_some(fs::metadata(directory).ok()?.ino())
}
