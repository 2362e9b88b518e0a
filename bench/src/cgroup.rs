//! A cgroup to watch, with no process in it.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use procfs::process::Process;

pub struct EmptyCgroup(pub PathBuf);

impl EmptyCgroup {
    /// Below the benchmark's own.
    pub fn create() -> Result<Self> {
        let this = Process::myself()?;
        let mount = this.mountinfo()?.into_iter().find(|mount| mount.fs_type == "cgroup2");
        let own = this.cgroups()?.into_iter().find(|group| group.hierarchy == 0);
        let (mount, own) = mount.zip(own).context("the benchmark needs cgroup v2")?;
        let parent = mount.mount_point.join(own.pathname.trim_start_matches('/'));
        let path = parent.join(format!("correlator-bench-{}", this.pid));
        fs::create_dir(&path).with_context(|| format!("cannot make {}", path.display()))?;
        Ok(Self(path))
    }
}

impl Drop for EmptyCgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}
