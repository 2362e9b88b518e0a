//! A cgroup that a test makes for its own processes, and removes.

use std::fs;
use std::path::{Path, PathBuf};

use crate::process::poll;
use crate::{Program, shell};

pub struct Cgroup {
    path: PathBuf,
}

impl Cgroup {
    /// A new group below the test's own. Tests run at the same time, so each gives its own name.
    pub fn create(name: &str) -> Self {
        let mount = Self::mount_point("cgroup2").expect("this test needs a cgroup v2 mount");
        let memberships = fs::read_to_string("/proc/self/cgroup").unwrap();
        let own = memberships.lines().find_map(|line| line.strip_prefix("0::/")).unwrap();
        Self::at(mount.join(own).join(unique(name)))
    }

    /// A new slice at the top of the hierarchy, where systemd keeps its units.
    pub fn create_slice(name: &str) -> Self {
        let mount = Self::mount_point("cgroup2").expect("this test needs a cgroup v2 mount");
        Self::at(mount.join(unique(name) + ".slice"))
    }

    /// A new group in a version 1 hierarchy, if the host has one.
    pub fn create_v1(name: &str) -> Option<Self> {
        Self::mount_point("cgroup").map(|mount| Self::at(mount.join(unique(name))))
    }

    pub fn create_child(&self, name: &str) -> Self {
        Self::at(self.path.join(name))
    }

    fn at(path: PathBuf) -> Self {
        fs::create_dir(&path).unwrap_or_else(|cause| panic!("cannot create {}: {cause}", path.display()));
        Self { path }
    }

    fn mount_point(file_system: &str) -> Option<PathBuf> {
        fs::read_to_string("/proc/self/mountinfo").unwrap().lines().find_map(|line| {
            let (mount, source) = line.split_once(" - ")?;
            let mount_point = mount.split(' ').nth(4)?;
            (source.split(' ').next() == Some(file_system)).then(|| mount_point.into())
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The same program, which joins this group before it starts.
    pub fn containing(&self, program: Program) -> Program {
        shell(r#"echo $$ > "$1/cgroup.procs" && shift && exec "$@""#).arg(&self.path).followed_by(program)
    }
}

fn unique(name: &str) -> String {
    format!("correlator-test-{}-{name}", std::process::id())
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // A group stays busy for a moment after its last process is killed.
        if poll(|| fs::remove_dir(&self.path).ok()).is_none() {
            eprintln!("cannot remove {}", self.path.display());
        }
    }
}
