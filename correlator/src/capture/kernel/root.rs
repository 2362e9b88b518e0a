//! The files that a process sees, which in a container are not ours. No link among them leads outside its root.

use std::{
    fs::{self, File},
    io::Read,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
};

use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};

use correlator_engine::wire::Pid;

const MAX_TEXT: u64 = 1 << 20;

pub struct Root(File);

impl Root {
    pub fn of(pid: Pid) -> Option<Self> {
        File::open(format!("/proc/{pid}/root")).ok().map(Self)
    }

    /// A handle that names a file or a directory, and has not opened it.
    pub fn find(&self, path: &Path) -> Option<File> {
        let how =
            OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_IN_ROOT);
        Some(openat2(&self.0, path, how).ok()?.into())
    }

    pub fn open(&self, path: &Path) -> Option<File> {
        readable(self.find(path)?)
    }

    /// The start of a file.
    pub fn text(&self, path: &Path) -> Option<String> {
        let mut text = String::new();
        self.open(path)?.take(MAX_TEXT).read_to_string(&mut text).ok().map(|_| text)
    }

    /// With no links in it.
    pub fn real_path(&self, path: &Path) -> Option<PathBuf> {
        self.target_of(&link_to(&self.find(path)?))
    }

    /// Where one of the links in `/proc` leads, as the process would spell it.
    pub fn target_of(&self, link: &Path) -> Option<PathBuf> {
        let (root, target) = (fs::read_link(link_to(&self.0)).ok()?, fs::read_link(link).ok()?);
        Some(Path::new("/").join(target.strip_prefix(root).ok()?))
    }
}

/// Opening a device or a FIFO could block, or have effects.
pub fn readable(handle: File) -> Option<File> {
    if !handle.metadata().ok()?.is_file() {
        return None;
    }
    File::open(link_to(&handle)).ok()
}

/// The names in a directory.
pub fn entries(handle: &File) -> impl Iterator<Item = String> + use<> {
    let listing = fs::read_dir(link_to(handle)).into_iter().flatten().flatten();
    listing.filter_map(|entry| entry.file_name().into_string().ok())
}

fn link_to(handle: &File) -> PathBuf {
    format!("/proc/self/fd/{}", handle.as_raw_fd()).into()
}
