//! How a process was started, as far as that decides where its interpreter looks for libraries.

use std::{
    fs,
    path::{Path, PathBuf},
};

use procfs::process::MMapPath;

use crate::capture::kernel::root::Root;
use correlator_engine::wire::Pid;

/// Paths are as the process would spell them.
pub struct Start {
    pub root: Root,
    pub directory: PathBuf,
    /// With no links in their paths.
    pub executable: PathBuf,
    pub script: Option<PathBuf>,
    pub path: Vec<PathBuf>,
    pub python_path: Vec<PathBuf>,
    pub node_path: Vec<PathBuf>,
    pub home: Option<PathBuf>,
}

impl Start {
    pub fn of(pid: Pid, script: Option<&str>) -> Option<Self> {
        let (root, own) = (Root::of(pid)?, PathBuf::from(format!("/proc/{pid}")));
        let directory = root.target_of(&own.join("cwd"))?;
        let environment = fs::read(own.join("environ")).ok()?;
        let environment = String::from_utf8_lossy(&environment);
        let paths = |prefix: &str| -> Vec<_> {
            let value = environment.split('\0').find_map(|variable| variable.strip_prefix(prefix));
            value.into_iter().flat_map(std::env::split_paths).map(|path| directory.join(path)).collect()
        };
        Some(Self {
            executable: root.target_of(&own.join("exe"))?,
            script: script.and_then(|script| root.real_path(&directory.join(script))),
            path: paths("PATH="),
            python_path: paths("PYTHONPATH="),
            node_path: paths("NODE_PATH="),
            home: paths("HOME=").pop(),
            root,
            directory,
        })
    }

    /// The script's directory, or with no script the working one.
    pub fn base(&self) -> &Path {
        self.script.as_deref().and_then(Path::parent).unwrap_or(&self.directory)
    }
}

/// The `site-packages` from which a Python process has loaded a native module. Whatever sets a title is one.
pub fn loaded_site(pid: Pid) -> Option<PathBuf> {
    let maps = procfs::process::Process::new(pid as i32).ok()?.maps().ok()?;
    maps.iter().find_map(|map| {
        let MMapPath::Path(path) = &map.pathname else { return None };
        path.ancestors().find(|it| it.ends_with("site-packages")).map(Path::to_owned)
    })
}
